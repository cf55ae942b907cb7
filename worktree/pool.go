package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
)

const maxPool = 100

// A slot is a checkout and its index that git does not know of. It is made
// from a commit, used once, and never returned.
type slot struct {
	Commit string `json:"commit"`
	// Conversion fingerprints the config that shapes checked-out files.
	Conversion string `json:"conversion"`
}

// FillPool makes checkouts of the base until n are ready, or drops those
// beyond n. [Repo.Create] uses them whatever [Config.Pool] says.
func (r *Repo) FillPool(ctx context.Context, n int) (err error) {
	defer wrapFileError(&err)
	if n < 0 || n > maxPool {
		return fault.Errorf(ErrInvalid, "the pool holds from 0 to %d checkouts", maxPool)
	}
	return r.fillPool(ctx, n, n)
}

// Maintain does the work that [Options.Defer] put off: it refills the pool to
// [Config.Pool] and brings the trash within its bounds.
func (r *Repo) Maintain(ctx context.Context) (err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	if r.opts.Pool > 0 {
		err = r.fillPool(ctx, r.opts.Pool, maxPool)
	}
	return fault.Join(err, r.sweepTrash(ctx))
}

func (r *Repo) deferMaintenance(ctx context.Context, report *Report) (deferred bool) {
	if r.opts.Defer == nil {
		return false
	}
	if err := r.opts.Defer(ctx); err != nil {
		report.warnf("background work was not started: %v", err)
		return false
	}
	return true
}

func (r *Repo) fillPool(ctx context.Context, least, most int) error {
	unlock, err := state.Lock(ctx, r.statePath("pool.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	config, err1 := readConfig(ctx, r.git())
	known, err2 := r.readRefs(ctx)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	ready, err := r.tidyPool(r.checkoutFingerprint(config), most)
	if err != nil || ready >= least {
		return err
	}
	from, err := r.resolveBase(ctx, "", known)
	if err != nil {
		return err
	}
	if err := errors.Join(r.checkPoolFilesystem(), r.checkLFS(ctx, config, from.commit, &Report{})); err != nil {
		return err
	}
	for ; ready < least; ready++ {
		progress(ctx, fmt.Sprintf("filling slot %d of %d", ready+1, least))
		if err := r.fillSlot(ctx, config, from.commit); err != nil {
			return err
		}
	}
	return nil
}

// tidyPool drops slots that are half made, out of date or too many.
func (r *Repo) tidyPool(conversion string, most int) (ready int, err error) {
	if err := removeTree(r.statePath("pool", "filling")); err != nil {
		return 0, err
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		dir := r.statePath("pool", "ready", id)
		s, err := state.Read[slot](filepath.Join(dir, "slot.json"))
		if errors.Is(err, state.ErrNewer) {
			return 0, err
		}
		if s.Conversion == conversion && ready < most {
			ready++
		} else if doomed := r.statePath("pool", "filling"); os.Rename(dir, doomed) == nil { // else it was just claimed
			if err := removeTree(doomed); err != nil {
				return 0, err
			}
		}
	}
	return ready, nil
}

// checkPoolFilesystem refuses a pool whose slots could never be renamed into place.
func (r *Repo) checkPoolFilesystem() error {
	dir, err := r.usualPath("slot")
	if err != nil {
		return err
	}
	var there, here syscall.Stat_t
	if missing := highestMissingDir(dir); missing != "" {
		dir = filepath.Dir(missing)
	}
	if syscall.Stat(dir, &there) == nil && syscall.Stat(r.commonDir(), &here) == nil && there.Dev != here.Dev {
		return fault.Hint(fault.Errorf(ErrInvalid, "the pool needs the worktrees on the repository's own filesystem"), "Change worktree.path, or go without a pool.")
	}
	return nil
}

func (r *Repo) fillSlot(ctx context.Context, config gitConfig, commit string) error {
	dir := r.statePath("pool", "filling")
	tree := filepath.Join(dir, "tree")
	if err := errors.Join(os.MkdirAll(r.statePath("pool", "ready"), 0o700), os.MkdirAll(tree, 0o777)); err != nil {
		return err
	}
	run := r.inWorktree(tree, r.commonDir()).Env("GIT_INDEX_FILE=" + filepath.Join(dir, "index")).Config(plainIndex...)
	if err := r.checkoutRunner(config, run).Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit); err != nil {
		return err
	}
	// Git rereads each file that is as new as the index. Writing the index in a
	// later second spares the claim, and the agent's first status, that work.
	if err := pause.For(ctx, time.Until(time.Now().Truncate(time.Second).Add(1020*time.Millisecond))); err != nil {
		return err
	}
	// The refresh fails on any file that differs from the commit.
	if err := run.Run(ctx, "update-index", "--refresh", "--force-write-index"); err != nil {
		return err
	}
	if err := state.Write(filepath.Join(dir, "slot.json"), slot{commit, r.checkoutFingerprint(config)}); err != nil {
		return err
	}
	return os.Rename(dir, r.statePath("pool", "ready", state.NewID()))
}

func (r *Repo) checkoutFingerprint(config gitConfig) string {
	sum := sha256.New()
	fmt.Fprintln(sum, r.opts.LFS == lfsPointers, layout.ReadLine(filepath.Join(r.commonDir(), "info", "attributes")))
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if strings.HasPrefix(key, "filter.") || slices.Contains([]string{"core.autocrlf", "core.eol", "core.symlinks", "core.attributesfile"}, key) {
			fmt.Fprintln(sum, key, config[key])
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
