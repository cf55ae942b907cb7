package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/worktree"
)

// backgroundNiceness is the priority of the process that refills and sweeps.
const backgroundNiceness = 19

// hooksOnStdin is maintain's last argument if it has warm hooks to run. They do not go
// on the command line, since their environment may hold a secret.
const hooksOnStdin = "-"

// maintain is the helper's job that refills the pool and empties the trash.
func maintain(ctx context.Context, args []string) error {
	var settings worktree.Config
	if len(args) < 2 || json.Unmarshal([]byte(args[1]), &settings) != nil {
		return fmt.Errorf("maintain takes a repository and its settings, not %q", args)
	}
	// Agents come first, and so does the command that started this.
	_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, backgroundNiceness)
	var warm []hooks.Hook
	if slices.Equal(args[2:], []string{hooksOnStdin}) {
		if err := json.NewDecoder(os.Stdin).Decode(&warm); err != nil {
			return fmt.Errorf("reading the warm hooks: %w", err)
		}
	}

	root := args[0]
	runner := warmRunner{env: os.Environ(), output: os.Stderr, main: func() string { return mainCheckoutOf(root) }}
	repo, err := worktree.Open(ctx, root, &worktree.Options{Config: settings, Steps: worktree.Steps{Warm: runner.steps(warm)}})
	if err != nil {
		return err
	}
	return repo.Maintain(ctx)
}

// maintainInBackground starts that job, and does not wait for it.
func (p *Project) maintainInBackground(ctx context.Context) error {
	settings := p.trustedWorktreeConfig()
	warm := p.warmHooks()
	if p.holdsBackWarmHooks() {
		warm = nil
		settings.Pool = 0 // A refill without those hooks would drop the slots that have had them.
	}
	args := []string{p.Root(), string(jsonc.Marshal(settings))}
	if len(warm) > 0 {
		args = append(args, hooksOnStdin)
	}
	argv, err := p.HelperCommand("maintain", args...)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(p.StateDir(), "maintain.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := proc.Command(context.WithoutCancel(ctx), "/", p.userEnv.With(proc.Shared), argv[0], argv[1:]...)
	cmd.Stderr = log
	if len(warm) > 0 {
		input, err := namelessFile(p.StateDir(), jsonc.Marshal(warm))
		if err != nil {
			return err
		}
		defer input.Close()
		cmd.Stdin = input
	}
	_, err = proc.Detach(cmd)
	return err
}

// namelessFile returns an open file that holds data. Unlike a pipe it can be read
// after this process has gone, and unlike a named file nobody can change it meanwhile.
func namelessFile(dir string, data []byte) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".input-")
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(data, 0)
	if err := errors.Join(err, os.Remove(file.Name())); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
