package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
)

// warmFill is one fill of the warm pool. Its process holds the pool's lock.
type warmFill struct {
	*Repo
	config gitConfig
	commit string
	fitter fitter
	// inBackground makes the fill wait for creates, and not repeat a recent failure.
	inBackground bool
	// failedOutput is what the step that failed has printed.
	failedOutput string
}

func (r *Repo) newWarmFill(config gitConfig, commit string, inBackground bool) *warmFill {
	fitter := r.fitterFor(config, commit, r.includedFrom(r.mainDir()))
	return &warmFill{Repo: r, config: config, commit: commit, fitter: fitter, inBackground: inBackground}
}

func (f *warmFill) isFresh(ctx context.Context, s warmSlot) bool {
	steps := len(f.aheadOfTime())
	return steps > 0 && len(s.Results) == steps && f.fitter.fit(ctx, s).good == steps
}

// isFreshSlot also looks at the tree, which someone may have deleted or edited.
func (f *warmFill) isFreshSlot(ctx context.Context, s warmSlot) bool {
	if !state.Exists(s.Place) || !f.isFresh(ctx, s) {
		return false
	}
	if slices.ContainsFunc(s.Results, func(result warmResult) bool { return result.EditedTracked != "" }) {
		return true // A step's edits cannot be told from a person's.
	}
	run := f.inWorktree(s.Place, filepath.Join(s.dir, "git"))
	return run.Run(ctx, "diff", "--quiet", "--no-ext-diff", "--ignore-submodules") == nil
}

// run leaves a fresh template, and from atLeast to atMost fresh slots.
func (f *warmFill) run(ctx context.Context, atLeast, atMost int) error {
	if err := f.dropSlots(ctx, atMost); err != nil {
		return err
	}
	if atMost == 0 {
		return errors.Join(f.replaceTemplate(ctx, ""), f.forgetFailure())
	}
	attempt := f.attempt(ctx)
	earlier := f.failureOf(attempt)
	if f.inBackground && !f.isDue(earlier) {
		return nil
	}

	err := f.makeWhatIsLacking(ctx, atLeast)
	if err == nil {
		return f.forgetFailure()
	}
	if ctx.Err() != nil {
		return err
	}
	return f.recordFailure(err, attempt, earlier.Tries+1)
}

func (f *warmFill) makeWhatIsLacking(ctx context.Context, wanted int) error {
	templates := f.warmSlots(templateDir)
	if len(templates) == 0 || !f.isFresh(ctx, templates[0]) {
		progress(ctx, "making the warm template")
		if err := f.make(ctx, f.publishTemplate); err != nil {
			return err
		}
	}
	// Slots that are claimed meanwhile are left to the refill that each claim asks for.
	for ready := len(f.warmSlots(warmSlotsDir)); ready < wanted; ready++ {
		progress(ctx, fmt.Sprintf("filling slot %d of %d", ready+1, wanted))
		if err := f.make(ctx, f.publishSlot); err != nil {
			return err
		}
	}
	return nil
}

// dropSlots deletes the slots that are stale or too many.
func (f *warmFill) dropSlots(ctx context.Context, atMost int) error {
	kept := 0
	for _, s := range f.warmSlots(warmSlotsDir) {
		if kept < atMost && f.isFreshSlot(ctx, s) {
			kept++
			continue
		}
		// The slot leaves its folder first, so that nobody claims half of it.
		if err := os.Rename(s.dir, f.fillingDir()); err != nil {
			continue // A create has just claimed it.
		}
		if err := removeTree(f.fillingDir()); err != nil {
			return err
		}
		if f.isAnothers(s.Repo) {
			continue
		}
		if err := f.dropPlace(s.Place); err != nil {
			return err
		}
	}
	return nil
}

// make warms one tree at a new place, and hands it to publish. A failure leaves nothing.
func (f *warmFill) make(ctx context.Context, publish func(context.Context, warmSlot) error) (err error) {
	if f.inBackground {
		if err := f.yieldToCreates(ctx); err != nil {
			return err
		}
	}
	dir, err := f.placesDir()
	if err != nil {
		return err
	}
	s := warmSlot{Commit: f.commit, Fingerprint: f.fitter.fingerprint, Repo: f.Root(), dir: f.fillingDir()}
	s.Place, err = f.newPlace(dir)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fault.Join(err, f.dropPlace(s.Place), removeTree(s.dir))
		}
	}()

	tree := Worktree{Path: s.Place, Commit: f.commit, Detached: true, gitDir: filepath.Join(s.dir, "git")}
	if err := f.checkOut(ctx, tree); err != nil {
		return err
	}
	s.checkedOut = time.Now()
	crash.Point("slot checked out")
	shared := f.readSharedFiles(ctx)
	s.Results, err = f.warm(ctx, tree)
	if err := fault.Join(err, f.takeBackMentions(context.WithoutCancel(ctx), shared, s)); err != nil {
		return err
	}
	crash.Point("slot warmed")
	return publish(ctx, s)
}

// checkOut makes a checkout in which git works as in a worktree, since installers
// run it. Its git directory is not where git looks for worktrees.
func (f *warmFill) checkOut(ctx context.Context, tree Worktree) error {
	if err := errors.Join(os.MkdirAll(filepath.Join(tree.gitDir, "refs"), 0o700), os.Mkdir(tree.Path, 0o777)); err != nil {
		return err
	}
	for path, line := range map[string]string{
		filepath.Join(tree.Path, ".git"):        "gitdir: " + tree.gitDir,
		filepath.Join(tree.gitDir, "gitdir"):    filepath.Join(tree.Path, ".git"),
		filepath.Join(tree.gitDir, "commondir"): f.commonDir(),
		filepath.Join(tree.gitDir, "HEAD"):      tree.Commit,
	} {
		if err := writeGitFile(path, line); err != nil {
			return err
		}
	}
	if err := f.furnishGitDir(ctx, f.config, tree, &Report{}); err != nil {
		return err
	}
	run := f.inWorktree(tree.Path, tree.gitDir).Config(plainIndex...)
	if f.config.get("extensions.refstorage") == "reftable" { // It does not read the file.
		if err := os.Mkdir(filepath.Join(tree.gitDir, "reftable"), 0o700); err != nil {
			return err
		}
		if err := run.Run(ctx, "update-ref", "--no-deref", "HEAD", tree.Commit); err != nil {
			return err
		}
	}
	if err := f.checkoutRunner(f.config, run).Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", tree.Commit); err != nil {
		return err
	}
	if f.opts.SkipSubmodules {
		return nil
	}
	var report Report
	f.initSubmodules(ctx, tree.Path, tree.gitDir, layout.GitDirOf(f.mainDir()), &report)
	if len(report.Warnings) > 0 {
		return errors.New(report.Warnings[0]) // The steps would see less than in a worktree.
	}
	return nil
}

// warm copies what it can from the template, and runs the other steps.
func (f *warmFill) warm(ctx context.Context, tree Worktree) ([]warmResult, error) {
	included := f.includedFrom(f.mainDir()) // They may have changed since the fill began.
	w, err := f.copyFromTemplate(ctx, f.fitterFor(f.config, f.commit, included), tree, tree.Path)
	steps := f.aheadOfTime()
	copied := len(w.Results)
	if err != nil || copied == len(steps) {
		return w.Results, err
	}
	// The digests are taken before the copy, so an edit meanwhile makes the result stale.
	if _, err := included.digestFor(ctx, WarmStep{}); err != nil {
		return nil, err
	}
	// A step may need an included file, such as an .npmrc with a token. Those are lent
	// only, since a worktree must get them as they are when it is made.
	var lent, report Report
	ownPlace := func() (string, error) { return tree.Path, nil }
	if err := included.copyTo(ctx, tree.Path, addedBy(w.Results), ownPlace, &lent); err != nil {
		return nil, err
	}
	err = f.runWarmSteps(ctx, tree, steps, lent.Copied, &w, &report)
	if err != nil {
		f.failedOutput = report.failedOutput()
	}
	for _, warning := range slices.Concat(lent.Warnings, report.Warnings) {
		progress(ctx, "warning: "+warning)
	}
	for i := copied; i < len(w.Results); i++ {
		result := &w.Results[i]
		digest, digestErr := included.digestFor(ctx, steps[i].asRunFor(*result))
		err = fault.Join(err, digestErr)
		result.Included = digest
		result.Warnings = append(result.Warnings, warningsAbout(result.Added, lent.Warnings)...)
	}
	for _, entry := range lent.Copied {
		if !slices.Contains(addedBy(w.Results), filepath.Clean(entry)) {
			err = fault.Join(err, removeTree(filepath.Join(tree.Path, entry)))
		}
	}
	return w.Results, err
}

// warningsAbout picks the warnings of a copy that are about one of folders. A create
// does not copy a folder that a step has taken over, and so would not give them itself.
func warningsAbout(folders, warnings []string) []string {
	return slices.DeleteFunc(slices.Clone(warnings), func(warning string) bool {
		return !slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(warning, folder+"/") })
	})
}

func (f *warmFill) publishSlot(ctx context.Context, s warmSlot) error {
	run := f.inWorktree(s.Place, filepath.Join(s.dir, "git")).Config(plainIndex...)
	if err := settleIndex(ctx, run, s.checkedOut, "-q"); err != nil {
		return err
	}
	if err := f.store(s, warmSlotsDir); err != nil {
		return err
	}
	return os.Rename(s.dir, f.statePath("pool", warmSlotsDir, state.NewID()))
}

func (f *warmFill) publishTemplate(ctx context.Context, s warmSlot) error {
	for i := range s.Results {
		result := &s.Results[i]
		result.Mentions, result.Uncopyable = findMentions(s.Place, result.Added, filepath.Base(s.Place))
	}
	if err := os.Rename(s.Place, filepath.Join(s.dir, "tree")); err != nil {
		return err
	}
	if err := errors.Join(f.dropPlace(s.Place), f.store(s, templateDir)); err != nil {
		return err
	}
	return f.replaceTemplate(ctx, s.dir)
}

// store writes a slot's record once its files are on disk. Git would notice a tracked
// file that a power cut has emptied, but nothing would notice one in node_modules.
func (f *warmFill) store(s warmSlot, folder string) error {
	if err := os.MkdirAll(f.statePath("pool", folder), 0o700); err != nil {
		return err
	}
	flushFilesystem(s.dir)
	return warmSlotFormat.Write(filepath.Join(s.dir, "slot.json"), s)
}

// replaceTemplate puts the folder dir in the template's place once nobody is copying
// from that. An empty dir leaves none.
func (f *warmFill) replaceTemplate(ctx context.Context, dir string) error {
	folder := f.statePath("pool", templateDir)
	former := f.statePath("pool", "former")
	if err := removeTree(former); err != nil || !state.Exists(folder) {
		return err
	}
	unlock, err := state.Lock(ctx, f.statePath("pool", "template.lock"))
	if err != nil {
		return err
	}
	err = os.Rename(folder, former)
	if err == nil && dir != "" {
		err = errors.Join(os.Mkdir(folder, 0o700), os.Rename(dir, filepath.Join(folder, state.NewID())))
	}
	unlock()
	return errors.Join(err, removeTree(former))
}

// yieldToCreates waits while worktrees are being made, since agents are waiting for
// those. It does not wait for ever, or a busy repository would get no refill.
func (r *Repo) yieldToCreates(ctx context.Context) error {
	const patience, poll = 30 * time.Second, 100 * time.Millisecond
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		jobs, err := r.readJobs()
		if err != nil || !slices.ContainsFunc(jobs, func(j job) bool { return j.Kind == jobCreate }) {
			return err
		}
		progress(ctx, "waiting for the worktrees that are being made")
		if err := pause.For(ctx, poll); err != nil {
			return err
		}
	}
	return nil
}
