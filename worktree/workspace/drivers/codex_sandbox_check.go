package drivers

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// codexProbeConfig is a sandbox with nowhere to write and no host to reach.
const codexProbeConfig = `default_permissions = "` + codexPermissionProfile + `"
features.` + codexProxyFeature + ` = true
[permissions.` + codexPermissionProfile + `]
filesystem.":root" = "read"
network.enabled = true
`

// codexProbe must run, its write must fail, and Codex must have given it a proxy.
const codexProbe = `touch escaped 2>/dev/null || echo held-by-sandbox; test -z "$HTTP_PROXY" || echo behind-proxy`

// CheckSandbox implements [Confiner].
func (Codex) CheckSandbox(ctx context.Context, program string, env []string) error {
	home, err := os.MkdirTemp("", "coppice-codex-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	if err := state.WriteFile(filepath.Join(home, "config.toml"), []byte(codexProbeConfig)); err != nil {
		return err
	}

	var output, problems bytes.Buffer
	probeEnv := environ.Env(env).With("CODEX_HOME="+home, "HTTP_PROXY=")
	cmd := proc.Command(ctx, home, probeEnv, program, "sandbox", "-P", codexPermissionProfile, "--", "/bin/sh", "-c", codexProbe)
	cmd.Stdout = &output
	cmd.Stderr = &problems
	err = proc.Run(ctx, cmd)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		cause := fmt.Sprintf("the sandbox does not start here: %v: %s", err, bytes.TrimSpace(problems.Bytes()))
		return cannotConfineCodex(cause, "Update Codex. On Linux, install bubblewrap and allow unprivileged user namespaces.")
	case !strings.Contains(output.String(), "held-by-sandbox"):
		return cannotConfineCodex("a trial command was not kept from writing", "Update Codex, and check that agent.command starts Codex itself.")
	case !strings.Contains(output.String(), "behind-proxy"):
		return cannotConfineCodex("a trial command was not kept from the network", "Update Codex, and check that no managed setting turns off its feature "+codexProxyFeature+".")
	}
	return nil
}
