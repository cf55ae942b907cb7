package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
)

// retryFailureAfter is how long the background refill leaves a failed step alone,
// unless the base moves. The cause may be the network, and so pass.
const retryFailureAfter = 10 * time.Minute

// fillFailure is the latest warm step that failed in the pool.
type fillFailure struct {
	// Attempt names the commit and the steps.
	Attempt string    `json:"attempt"`
	Commit  string    `json:"commit"`
	Problem string    `json:"problem"`
	At      time.Time `json:"at"`
}

var fillFailureFormat = state.Format[fillFailure]{Version: 1}

func (r *Repo) failurePath() string { return r.statePath("pool", "failure.json") }

// warmFill is one fill of the warm pool. Its process holds the pool's lock.
type warmFill struct {
	*Repo
	config gitConfig
	commit string
	fitter fitter
	// inBackground makes the fill wait for creates, and not repeat a recent failure.
	inBackground bool
}

func (r *Repo) newWarmFill(config gitConfig, commit string, inBackground bool) *warmFill {
	return &warmFill{Repo: r, config: config, commit: commit, fitter: r.fitterFor(config, commit), inBackground: inBackground}
}

func (f *warmFill) attempt() string {
	attempt := f.commit
	for _, step := range f.aheadOfTime() {
		attempt += " " + step.digest()
	}
	return attempt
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
		return errors.Join(f.replaceTemplate(ctx, ""), os.RemoveAll(f.failurePath()))
	}
	failure, _ := fillFailureFormat.Read(f.failurePath()) // Usually there is none.
	if f.inBackground && failure.Attempt == f.attempt() && time.Since(failure.At) < retryFailureAfter {
		return nil
	}

	err := f.makeWhatIsLacking(ctx, atLeast)
	if err == nil {
		return os.RemoveAll(f.failurePath())
	}
	if ctx.Err() != nil {
		return err
	}
	failure = fillFailure{Attempt: f.attempt(), Commit: f.commit, Problem: err.Error(), At: time.Now()}
	return fault.Join(err, fillFailureFormat.Write(f.failurePath(), failure))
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
	w, err := f.copyFromTemplate(ctx, f.config, tree, tree.Path)
	if err != nil || len(w.Results) == len(f.aheadOfTime()) {
		return w.Results, err
	}
	// A step may need an included file, such as an .npmrc with a token. Those are lent
	// only, since a worktree must get them as they are when it is made.
	var report Report
	if err := f.copyIncluded(ctx, f.mainDir(), tree.Path, addedBy(w.Results), &report); err != nil {
		return nil, err
	}
	lent := report.Copied
	err = f.runWarmSteps(ctx, tree, f.aheadOfTime(), lent, &w, &report)
	for _, warning := range report.Warnings {
		progress(ctx, "warning: "+warning)
	}
	for _, entry := range lent {
		if !slices.Contains(addedBy(w.Results), filepath.Clean(entry)) {
			err = fault.Join(err, removeTree(filepath.Join(tree.Path, entry)))
		}
	}
	return w.Results, err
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
