package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/state"
)

// The folders in pool/ that hold warm trees.
const (
	// warmSlotsDir holds those that are handed out. Each one's tree is at its place.
	warmSlotsDir = "warm"
	// templateDir holds the one that is only copied from. Its tree has been moved in
	// there, so that no path in a copy can lead back to it.
	templateDir = "template"
)

// warmSlot is a slot in which the warm steps have run. Its folder holds this struct
// as slot.json, and a git directory that git's own list lacks as "git".
type warmSlot struct {
	Commit string `json:"commit"`
	// Fingerprint is what [Repo.checkoutFingerprint] gave when the slot was made.
	Fingerprint string       `json:"conversion"`
	Place       string       `json:"place"`
	Repo        string       `json:"repo"`
	Results     []warmResult `json:"results"`

	// dir is the slot's folder.
	dir string
	// checkedOut is when git had written its files. Only the fill that makes it knows.
	checkedOut time.Time
}

var warmSlotFormat = state.Format[warmSlot]{Version: 1, HoldsPaths: true}

// warmSlots reads one of those folders. A slot that cannot be read has no results,
// and so is good for nothing.
func (r *Repo) warmSlots(folder string) (slots []warmSlot) {
	for _, id := range state.Names(r.statePath("pool", folder), "") {
		dir := r.statePath("pool", folder, id)
		s, err := warmSlotFormat.Read(filepath.Join(dir, "slot.json"))
		if errors.Is(err, state.ErrNewer) {
			continue
		}
		s.dir = dir
		slots = append(slots, s)
	}
	return slots
}

// fit is how well a warm tree serves for one commit.
type fit struct {
	slot warmSlot
	diff slotDiff
	// good counts the results that can be used.
	good int
}

// fitter compares warm trees with the commit that is wanted, each commit only once.
type fitter struct {
	*Repo
	wanted, fingerprint string
	diffs               map[string]slotDiff
	included            *includedFiles
}

func (r *Repo) fitterFor(config gitConfig, wanted string, included *includedFiles) fitter {
	return fitter{Repo: r, wanted: wanted, fingerprint: r.checkoutFingerprint(config), diffs: map[string]slotDiff{}, included: included}
}

func (f fitter) fit(ctx context.Context, s warmSlot) fit {
	if s.Fingerprint != f.fingerprint || s.Repo != f.Root() {
		return fit{slot: s}
	}
	diff, known := f.diffs[s.Commit]
	if !known {
		var err error
		diff, err = f.diffSlot(ctx, s.Commit, f.wanted)
		if err != nil {
			return fit{slot: s} // Git may have collected its commit since.
		}
		f.diffs[s.Commit] = diff
	}
	// Which of a submodule's files differ is not known, so any may be an input.
	if diff.changesAttributes() || diff.changesSubmodule {
		return fit{slot: s}
	}
	return fit{slot: s, diff: diff, good: f.stillGood(ctx, s.Results, diff.files)}
}

// claimWarmSlot fills a registered worktree from the warm slot that fits best.
func (r *Repo) claimWarmSlot(ctx context.Context, c *pendingCreate) (claimed bool, err error) {
	fitter := r.fitterFor(c.config, c.Commit, c.included)
	var fits []fit
	for _, s := range r.warmSlots(warmSlotsDir) {
		fits = append(fits, fitter.fit(ctx, s))
	}
	slices.SortStableFunc(fits, func(a, b fit) int { return b.good - a.good })
	for _, best := range fits {
		if best.good == 0 || onDifferentFilesystems(best.slot.Place, c.Path) {
			continue
		}
		// Of several processes, only one wins this rename.
		claimedDir := filepath.Join(c.gitDir, "slot")
		if err := os.Rename(best.slot.dir, claimedDir); err != nil {
			continue
		}
		crash.Point("slot claimed")
		claimed, err := r.moveWarmSlotIn(ctx, c, claimedDir, best)
		return claimed, errors.Join(err, removeTree(claimedDir))
	}
	return false, nil
}

func (r *Repo) moveWarmSlotIn(ctx context.Context, c *pendingCreate, slotDir string, best fit) (claimed bool, err error) {
	s := best.slot
	info, err := os.Lstat(s.Place)
	if err != nil || !info.IsDir() {
		return false, nil //nolint:nilerr // Someone has deleted the tree, so the files come from git.
	}
	moved, err := moveTreeIn(c, s.Place, filepath.Join(slotDir, "git", "index"))
	if err != nil || !moved {
		return moved, err
	}
	c.warmth = warmth{Results: s.Results[:best.good], Alias: s.Place}
	if err := linkPlace(s.Place, c.Path); err != nil {
		return true, err
	}
	modules := filepath.Join(slotDir, "git", "modules")
	if state.Exists(modules) {
		if err := os.Rename(modules, filepath.Join(c.gitDir, "modules")); err != nil {
			return true, err
		}
		if err := r.relinkSubmodules(ctx, c.Path, c.gitDir); err != nil {
			return true, err
		}
	}
	// A step that runs again must find none of what it made for another commit.
	for _, stale := range addedBy(s.Results[best.good:]) {
		if err := removeTree(filepath.Join(c.Path, stale)); err != nil {
			return true, err
		}
	}
	if len(best.diff.files) == 0 {
		return true, nil
	}
	return true, r.updateSlotFiles(ctx, c, best.diff)
}

// copyFromTemplate gives a fresh checkout the template's results, as far as they fit
// its commit and can be copied. Their paths lead to ownPlace, if that is given, and
// otherwise to a new alias.
func (r *Repo) copyFromTemplate(ctx context.Context, fitter fitter, tree Worktree, ownPlace string) (w warmth, err error) {
	if !state.Exists(r.statePath("pool", templateDir)) {
		return w, nil
	}
	unlock, err := state.RLock(ctx, r.statePath("pool", "template.lock"))
	if err != nil {
		return w, err
	}
	defer unlock()
	templates := r.warmSlots(templateDir)
	if len(templates) == 0 {
		return w, nil
	}
	template := templates[0]
	good := fitter.fit(ctx, template).good
	cannotCopy := func(result warmResult) bool { return result.EditedTracked != "" || result.Uncopyable != "" }
	if first := slices.IndexFunc(template.Results, cannotCopy); first >= 0 {
		good = separable(template.Results, min(good, first))
	}
	// Only the name is replaced in a copy, so both places must be in one folder.
	if good == 0 || ownPlace != "" && filepath.Dir(ownPlace) != filepath.Dir(template.Place) {
		return w, nil
	}

	progress(ctx, "copying from the warm template")
	w.Results = template.Results[:good]
	source := filepath.Join(template.dir, "tree")
	if err := copyResults(ctx, source, tree.Path, addedBy(w.Results), addedBy(template.Results[good:])); err != nil {
		return warmth{}, err
	}
	w.Alias = ownPlace
	return w, r.redirectMentions(template, tree.Path, &w)
}

// redirectMentions replaces the template's place in a copy by the copy's own, whose
// name is just as long.
func (r *Repo) redirectMentions(template warmSlot, top string, w *warmth) (err error) {
	var mentions []string
	w.Results = slices.Clone(w.Results)
	for i := range w.Results {
		mentions = append(mentions, w.Results[i].Mentions...)
		w.Results[i].Mentions = nil
	}
	if len(mentions) == 0 {
		return nil
	}
	if w.Alias == "" {
		w.Alias, err = r.newPlace(filepath.Dir(template.Place))
		if err != nil {
			return err
		}
		if err := linkPlace(w.Alias, top); err != nil {
			return err
		}
	}
	for _, file := range mentions {
		if err := replaceMention(filepath.Join(top, file), filepath.Base(template.Place), filepath.Base(w.Alias)); err != nil {
			return err
		}
	}
	return nil
}
