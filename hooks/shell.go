package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
)

const defaultShell = "/bin/sh"

// bashOptions keep bash close to sh: it reads no ~/.bashrc, and its echo takes
// \n for a newline, as that of dash and of macOS's sh does.
var bashOptions = []string{"--norc", "-O", "xpg_echo"}

// shellChooser gives a script to bash if the sh that was to run it lacks
// something that it uses. It asks that sh, which is dash on one machine and
// bash or BusyBox on another, so a script that works there stays there.
type shellChooser struct {
	// dir and env are the hook's.
	dir string
	env environ.Env
	// hostEnv has the PATH to find bash on, which the hook's "env" cannot narrow.
	hostEnv environ.Env
}

// withRightShell returns the command's words, with a shell that understands
// its script.
func (c command) withRightShell(ctx context.Context, hostEnv environ.Env) ([]string, error) {
	chooser := shellChooser{dir: layout.Real(c.dir), env: c.env, hostEnv: hostEnv}
	if c.usesHostsShell {
		script := c.argv[len(c.argv)-1]
		return c.argv, chooser.checkHostsShell(ctx, c.argv[0], script)
	}
	return chooser.adaptCommand(ctx, c.argv)
}

// adaptCommand returns argv, with bash in place of sh if it is sh -c and needs that.
func (c shellChooser) adaptCommand(ctx context.Context, argv []string) ([]string, error) {
	call, found := callOfSh(argv)
	if !found {
		return argv, nil
	}
	script := argv[call.operandAt]
	chosen, err := c.choose(ctx, argv[call.at], script)
	if err != nil {
		return nil, err
	}
	argv = slices.Clone(argv)
	argv[call.operandAt], err = c.adaptScript(ctx, script)
	return slices.Replace(argv, call.at, call.at+1, chosen...), err
}

// adaptScript is [shellChooser.adaptCommand] for each sh -c within a script.
func (c shellChooser) adaptScript(ctx context.Context, script string) (string, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return script, nil // The shell will say what is wrong with it.
	}
	var adapted strings.Builder
	copied := uint(0) // how much of script is in adapted
	for node := range syntax.Preorder(file) {
		command, isCommand := node.(*syntax.CallExpr)
		if !isCommand {
			continue
		}
		words := wordsOf(command)
		call, found := callOfSh(words)
		if !found {
			continue
		}
		shWord := command.Args[call.at]
		start := shWord.Pos().Offset()
		end := shWord.End().Offset()
		if start < copied || script[start:end] != words[call.at] {
			continue // Only a plainly written name can be replaced with certainty.
		}
		chosen, err := c.choose(ctx, words[call.at], knownText(words[call.operandAt]))
		if err != nil {
			return "", err
		}
		adapted.WriteString(script[copied:start])
		adapted.WriteString(shellWords(chosen))
		copied = end
	}
	return adapted.String() + script[copied:], nil
}

// callOfSh finds a command whose program is sh -c. Under chroot it would be
// another system's sh, as it is for docker exec.
func callOfSh(words []string) (interpreterCall, bool) {
	call, found := interpreterRunBy(words)
	if !found || slices.Contains(words[:call.at], "chroot") {
		return call, false
	}
	hasScript := hasOption(call.given, "-c") && call.operandAt < len(words)
	return call, hasScript && path.Base(words[call.at]) == "sh"
}

// choose returns the words that start the shell for a script: sh, or else bash.
func (c shellChooser) choose(ctx context.Context, sh, script string) ([]string, error) {
	missing := c.missingFrom(ctx, sh, script)
	if missing == "" {
		return []string{sh}, nil
	}
	bash, err := c.hostEnv.LookPath("bash", c.dir)
	if err != nil {
		return nil, fmt.Errorf("the hook uses %s, which %s lacks, and bash is not on the PATH; "+
			"install bash, or write the hook in POSIX shell", missing, sh)
	}
	words := append([]string{bash}, bashOptions...)
	if strings.Contains(script, "UID=") {
		// Scripts for docker set UID. Bash allows that only if it inherits the variable.
		inherited := []string{"/usr/bin/env", fmt.Sprint("UID=", os.Getuid()), fmt.Sprint("EUID=", os.Geteuid())}
		words = append(inherited, words...)
	}
	return words, nil
}

// checkHostsShell refuses a script that [RunOptions.Shell] would misread. Bash
// does not stand in for that shell, which may be the host's sandbox.
func (c shellChooser) checkHostsShell(ctx context.Context, sh, script string) error {
	if missing := c.missingFrom(ctx, sh, script); missing != "" {
		return fmt.Errorf("the hook uses %s, which %s lacks; write it in POSIX shell, or as bash -c '...'", missing, sh)
	}
	return nil
}

// missingFrom names the first bashism in script that sh lacks, or returns "".
func (c shellChooser) missingFrom(ctx context.Context, sh, script string) string {
	program, err := c.env.LookPath(sh, c.dir)
	if err != nil {
		return "" // Running the hook will report that.
	}
	passed := map[string]bool{}
	for _, used := range bashismsIn(script) {
		if passed[used.probe] {
			continue
		}
		probe := proc.Command(ctx, c.dir, c.env, program, "-c", used.probe)
		err := proc.Run(ctx, probe)
		// Only an exit status is an answer. Other failures will stop the hook too.
		if _, refused := errors.AsType[*exec.ExitError](err); refused {
			return used.name
		}
		passed[used.probe] = true
	}
	return ""
}

// shellWords writes words as shell text.
func shellWords(words []string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, quote(word))
	}
	return strings.Join(quoted, " ")
}
