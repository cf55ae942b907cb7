package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// maxPool is the most checkouts that the pool may hold.
const maxPool = 100

// A slot is a spare checkout, with its index, that git does not know of. A
// create moves one into place and so does not wait for git to write files. A
// slot is used once and never returns to the pool.
//
// It is made in pool/filling and renamed into pool/ready when it is complete.
// Its folder holds "tree", "index" and, as slot.json, this struct.
type slot struct {
	Commit string `json:"commit"`
	// Fingerprint is what [Repo.checkoutFingerprint] gave when the slot was made.
	Fingerprint string `json:"conversion"`
}

var slotFormat = state.Format[slot]{Version: 1}

func (r *Repo) fillingDir() string { return r.statePath("pool", "filling") }

// FillPool makes checkouts of the base until n are ready, or drops those
// beyond n. [Repo.Create] uses them whatever [Config.Pool] says. With
// [Steps.Warm] they are warm, and one more is kept to copy from unless n is 0.
func (r *Repo) FillPool(ctx context.Context, n int) (err error) {
	defer wrapFileError(&err)
	if n < 0 || n > maxPool {
		return fault.Errorf(ErrInvalid, "the pool holds from 0 to %d checkouts", maxPool)
	}
	return r.fillPool(ctx, n, n, false)
}

// Maintain does the work that [Options.Defer] put off: it refills the pool to
// [Config.Pool] and brings the trash within its bounds.
func (r *Repo) Maintain(ctx context.Context) (err error) {
	defer wrapFileError(&err)
	r.recoverJobs(ctx)
	err = r.sweepTrash(ctx) // This frees space, and is quick beside a warm step.
	if r.opts.Pool > 0 {
		err = fault.Join(err, r.fillPool(ctx, r.opts.Pool, maxPool, true))
	}
	return err
}

// deferMaintenance asks the host to run [Repo.Maintain] in the background, and
// reports whether it will.
func (r *Repo) deferMaintenance(ctx context.Context, report *Report) (deferred bool) {
	if r.opts.Defer == nil {
		return false
	}
	if err := r.opts.Defer(ctx); err != nil {
		report.warnf(warning.Upkeep, "background work was not started: %v", err)
		return false
	}
	return true
}

// fillPool leaves from atLeast to atMost slots ready. The pool lock lets one
// process at a time use pool/filling. A claim needs no lock.
func (r *Repo) fillPool(ctx context.Context, atLeast, atMost int, inBackground bool) error {
	unlock, err := state.Lock(ctx, r.statePath("pool.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	known, err := r.readRefs(ctx)
	if err != nil {
		return err
	}
	config := known.config
	plain, err := r.tidyPool(r.checkoutFingerprint(config), atMost)
	if err != nil {
		return err
	}
	if err := r.sweepPlaces(); err != nil {
		return err
	}
	hasWarmSteps := len(r.aheadOfTime()) > 0
	// Warm slots are dropped for want of steps only if a caller asks, and has none at
	// all. Otherwise the steps may merely be switched off for now.
	if atMost == 0 || len(r.opts.Steps.Warm) == 0 && !inBackground {
		if err := r.newWarmFill(config, "", false).run(ctx, 0, 0); err != nil {
			return err
		}
	}
	if atMost == 0 || !hasWarmSteps && plain >= atLeast {
		return nil
	}

	from, err := r.resolveBase(ctx, "", known)
	if err != nil {
		return err
	}
	if err := errors.Join(r.checkPoolFilesystem(), r.checkLFS(ctx, config, from.commit, &Report{})); err != nil {
		return err
	}
	if hasWarmSteps {
		if err := r.newWarmFill(config, from.commit, inBackground).run(ctx, atLeast, atMost); err != nil {
			return err
		}
		_, err := r.tidyPool(r.checkoutFingerprint(config), atMost-len(r.warmSlots(warmSlotsDir)))
		return err
	}
	for ; plain < atLeast; plain++ {
		if inBackground {
			if err := r.yieldToCreates(ctx); err != nil {
				return err
			}
		}
		progress(ctx, fmt.Sprintf("filling slot %d of %d", plain+1, atLeast))
		if err := r.fillSlot(ctx, config, from.commit); err != nil {
			return err
		}
	}
	return nil
}

// tidyPool drops slots that are half made, out of date or too many, and returns
// how many are left.
func (r *Repo) tidyPool(fingerprint string, atMost int) (ready int, err error) {
	filling := r.fillingDir()
	if err := removeTree(filling); err != nil {
		return 0, err
	}
	for _, id := range state.Names(r.statePath("pool", "ready"), "") {
		dir := r.statePath("pool", "ready", id)
		s, err := slotFormat.Read(filepath.Join(dir, "slot.json"))
		if errors.Is(err, state.ErrNewer) {
			return 0, err
		}
		if s.Fingerprint == fingerprint && ready < atMost {
			ready++
			continue
		}
		// The slot leaves pool/ready first, so that nobody claims half of it.
		if err := os.Rename(dir, filling); err != nil {
			continue // A create has just claimed it.
		}
		if err := removeTree(filling); err != nil {
			return 0, err
		}
	}
	return ready, nil
}

// checkPoolFilesystem refuses a pool whose slots could never be renamed into
// place, because the worktrees go on another filesystem.
func (r *Repo) checkPoolFilesystem() error {
	dir, err := r.worktreesDir()
	if err != nil {
		return err
	}
	if missing := highestMissingDir(dir); missing != "" {
		dir = filepath.Dir(missing)
	}
	if onDifferentFilesystems(dir, r.commonDir()) {
		return fault.Hint(fault.Errorf(ErrInvalid, "the pool needs the worktrees on the repository's own filesystem"),
			"Change worktree.path, or go without a pool.")
	}
	return nil
}

// fillSlot makes one slot from commit and adds it to the ready ones.
func (r *Repo) fillSlot(ctx context.Context, config gitConfig, commit string) error {
	dir := r.fillingDir()
	tree := filepath.Join(dir, "tree")
	if err := errors.Join(os.MkdirAll(r.statePath("pool", "ready"), 0o700), os.MkdirAll(tree, 0o777)); err != nil {
		return err
	}
	run := r.inWorktree(tree, r.commonDir()).Env("GIT_INDEX_FILE=" + filepath.Join(dir, "index")).Config(plainIndex...)
	if err := r.checkoutRunner(config, run).Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit); err != nil {
		return err
	}
	if err := settleIndex(ctx, run, time.Now()); err != nil {
		return err
	}
	if err := slotFormat.Write(filepath.Join(dir, "slot.json"), slot{Commit: commit, Fingerprint: r.checkoutFingerprint(config)}); err != nil {
		return err
	}
	return os.Rename(dir, r.statePath("pool", "ready", state.NewID()))
}

// settleIndex writes the index in a later second than its files were checked out. Git
// rereads each file that is as new as the index, so this spares the claim, and the agent's
// first status, that work. Without the flag -q it fails on any file that differs.
func settleIndex(ctx context.Context, run git.Runner, checkedOut time.Time, flags ...string) error {
	const clockLag = 20 * time.Millisecond // File times come from a coarser clock than ours.
	nextSecond := checkedOut.Truncate(time.Second).Add(time.Second + clockLag)
	if err := pause.For(ctx, time.Until(nextSecond)); err != nil {
		return err
	}
	return run.Run(ctx, slices.Concat([]string{"update-index"}, flags, []string{"--refresh", "--force-write-index"})...)
}

// checkoutSettings are the config keys, besides filters, that change what git
// writes for a file.
var checkoutSettings = []string{"core.autocrlf", "core.eol", "core.symlinks", "core.attributesfile"}

// checkoutFingerprint hashes the settings that shape checked-out files. A slot
// made under other settings would differ from a fresh checkout, and is not used.
func (r *Repo) checkoutFingerprint(config gitConfig) string {
	const fingerprintBytes = 8
	sum := sha256.New()
	attributes := layout.ReadLine(filepath.Join(r.commonDir(), "info", "attributes"))
	fmt.Fprintln(sum, r.opts.LFS == lfsPointers, attributes)
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if strings.HasPrefix(key, "filter.") || slices.Contains(checkoutSettings, key) {
			fmt.Fprintln(sum, key, config.get(key))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:fingerprintBytes])
}
