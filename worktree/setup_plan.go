package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// privateFiles are the parts of a clone's git directory that belong to its
// checkout rather than to the repository.
var privateFiles = []string{
	"index", "config.worktree", "info/sparse-checkout", "logs/HEAD", "modules", "rebase-apply", "rebase-merge",
	"refs/bisect", "refs/rewritten", "refs/worktree", "sequencer", "coppice/worktree",
}

// planConversion lists every step before the first is taken. It reads the clone
// where it is now, but each step names paths as the earlier steps leave them.
func (r *Repo) planConversion(ctx context.Context, snap snapshot, c *conversion) error {
	common := r.commonDir()
	// The clone's checkout becomes a linked worktree, with a private git directory.
	name := filepath.Base(c.Main)
	if state.Exists(filepath.Join(common, "worktrees", name)) {
		name += "-" + state.NewID()
	}
	gitDir := filepath.Join(c.bare(), "worktrees", name)

	if !c.inPlace() {
		c.planNewRoot()
	}
	if err := c.planCheckoutMove(); err != nil {
		return err
	}
	c.addMove(common, c.bare())
	c.planPrivateGitDir(common, gitDir)
	c.planGitFiles(common, gitDir, snap.all[0])
	origin, err := layout.OriginFormat.Encode(layout.Origin{FormerRoot: c.Old})
	if err != nil {
		return err
	}
	c.addWrite(layout.OriginPath(c.bare()), string(origin))
	c.planHookLinks()

	c.Links = []checkoutLink{{OldTop: c.Old, OldGitDir: common, Top: c.Main, GitDir: gitDir}}
	for _, wt := range snap.all[1:] {
		c.Links = append(c.Links, checkoutLink{
			OldTop:    wt.Path,
			OldGitDir: wt.gitDir,
			Top:       c.newPath(wt.Path),
			GitDir:    c.newPath(wt.gitDir),
		})
	}
	return r.planConfig(ctx, c)
}

func (c *conversion) add(s setupStep) { c.Steps = append(c.Steps, s) }

func (c *conversion) addMkdir(dir string) {
	c.add(setupStep{Do: doMkdir, Path: dir})
}

func (c *conversion) addMove(from, to string) {
	c.add(setupStep{Do: doMove, From: from, Path: to})
}

// addWrite plans a file that does not exist yet.
func (c *conversion) addWrite(path, text string) {
	c.add(setupStep{Do: doWrite, Path: path, After: text})
}

// planNewRoot makes the layout's root, with a link to the journal in it, so that
// an interrupted setup is found from either folder.
func (c *conversion) planNewRoot() {
	var missing []string
	for dir := c.New; !state.Exists(dir); dir = filepath.Dir(dir) {
		missing = append(missing, dir)
	}
	for _, dir := range slices.Backward(missing) {
		c.addMkdir(dir)
	}
	c.add(setupStep{Do: doSymlink, Path: filepath.Join(c.New, setupJournal), After: c.journal()})
}

// planCheckoutMove moves everything but .git into the main worktree's folder. The
// files gather under a spare name first, since one may be called like the branch.
func (c *conversion) planCheckoutMove() error {
	staging := filepath.Join(c.New, ".coppice-setup-"+state.NewID())
	c.addMkdir(staging)
	entries, err := os.ReadDir(c.Old)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != ".git" {
			c.addMove(filepath.Join(c.Old, entry.Name()), filepath.Join(staging, entry.Name()))
		}
	}
	c.addMove(staging, c.Main)
	return nil
}

// planPrivateGitDir makes the main worktree's git directory, and moves into it
// what belongs to the checkout.
func (c *conversion) planPrivateGitDir(common, gitDir string) {
	if !state.Exists(filepath.Join(common, "worktrees")) {
		c.addMkdir(filepath.Dir(gitDir))
	}
	c.addMkdir(gitDir)
	for _, dir := range []string{"info", "logs", "refs", "coppice"} {
		c.addMkdir(filepath.Join(gitDir, dir))
	}
	if state.Exists(filepath.Join(common, keysFolder)) {
		c.add(setupStep{Do: doSymlink, Path: filepath.Join(gitDir, keysFolder), After: filepath.Join("..", "..", keysFolder)})
	}
	private := slices.Clone(privateFiles)
	for _, name := range state.Names(common, "") {
		// Capitalised files such as MERGE_HEAD are the checkout's too. HEAD stays,
		// because the bare repository needs one as well.
		isCapitalised := name == strings.ToUpper(name) && name != "HEAD"
		isSplitIndex := strings.HasPrefix(name, "sharedindex.")
		if isCapitalised || isSplitIndex {
			private = append(private, name)
		}
	}
	for _, name := range private {
		if state.Exists(filepath.Join(common, name)) {
			c.addMove(filepath.Join(c.bare(), name), filepath.Join(gitDir, name))
		}
	}
}

// planGitFiles writes the files by which git knows the main worktree, and finds
// the repository from the layout's root.
func (c *conversion) planGitFiles(common, gitDir string, main Worktree) {
	head := layout.ReadLine(filepath.Join(common, "HEAD")) + "\n"
	c.addWrite(filepath.Join(gitDir, "HEAD"), head)
	c.addWrite(filepath.Join(gitDir, "commondir"), "../..\n")
	c.addWrite(filepath.Join(gitDir, "gitdir"), filepath.Join(c.Main, ".git")+"\n")
	c.addWrite(filepath.Join(c.Main, ".git"), "gitdir: "+gitDir+"\n")
	c.addWrite(filepath.Join(c.New, ".git"), "gitdir: ./.bare\n")
	// In a bare layout the repository's HEAD says which worktree is the main one,
	// so it has to name a branch.
	if main.Detached {
		c.add(setupStep{
			Do:     doWrite,
			Path:   filepath.Join(c.bare(), "HEAD"),
			Before: head,
			After:  "ref: " + headsPrefix + mainWorktreeName(main) + "\n",
		})
	}
}

// planHookLinks keeps git hooks working that are symlinks into the checkout. The
// link may be each hook, or the hooks folder itself.
func (c *conversion) planHookLinks() {
	hooks := filepath.Join(c.Old, ".git", "hooks")
	paths := []string{hooks}
	if !layout.IsSymlink(hooks) {
		paths = joinAll(hooks, state.Names(hooks, ""))
	}
	for _, path := range paths {
		oldTarget, err := os.Readlink(path)
		if err != nil {
			continue // It is not a link.
		}
		newLink := c.newPath(path)
		newTarget := c.newPath(layout.From(filepath.Dir(path), oldTarget))
		if !filepath.IsAbs(oldTarget) {
			newTarget, _ = filepath.Rel(filepath.Dir(newLink), newTarget)
		}
		c.add(setupStep{Do: doSymlink, Path: newLink, Before: oldTarget, After: newTarget})
	}
}
