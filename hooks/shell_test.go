package hooks_test

import (
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
)

// bashScripts each print ok in bash, and something else in dash.
var bashScripts = []string{
	"if [[ -d home ]]; then echo ok; fi", "if ((2 > 1)); then echo ok; fi", "echo no &>/dev/null; wait; echo ok", `echo $'o\x6b'`, `echo $"ok"`,
	"[ a == a ] && echo ok", "test a == a && echo ok", "echo 'echo ok' >f; source ./f", "x=(no ok); echo ${x[1]}", "x=o; x+=k; echo $x",
	"x=ak; echo ${x/a/o}", "x=nok; echo ${x:1}", "x=ok; y=x; echo ${!y}", "cat <<<ok", "cat <(echo ok)", "echo ok >f; echo $(<f)",
	"mkdir -p d/{ok,b}; ls d | tail -1", "echo -e ok", "printf -v x ok; echo $x", "function f { echo ok; }; f", "declare x=ok; echo $x",
	"pushd home >/dev/null && echo ok", "let x=1 && echo ok", "x=1; [ $((++x)) = 2 ] && echo ok", "[ $((2 ** 2)) = 4 ] && echo ok",
	`[ -n "$RANDOM" ] && echo ok`, "[ $((RANDOM + RANDOM + RANDOM)) != 0 ] && echo ok", "trap 'echo ok' ERR; false; true",
	"echo okay | { read -n 2 x; echo $x; }", "for ((i = 0; i < 1; i++)); do echo ok; done", "echo no >&/dev/null; echo ok",
	"f() { local -r x=ok; echo $x; }; f", "eval '[[ -d home ]]' && echo ok", "trap '[[ -d home ]] && echo ok' EXIT",
}

func TestAHookThatIsWrittenForBashWorks(t *testing.T) {
	t.Parallel()
	Need(t, "bash")
	w := New(t)
	for _, script := range append(bashScripts, "export UID=7 && [[ $UID = 7 ]] && echo ok", "set -o pipefail; false | true || echo ok", "cd home && env A=b sh -c '[[ -d . ]] && echo ok'", "bash -c '[[ -d . ]] && echo ok'") {
		result := run(w, "", hooks.Hook{Run: script})
		Equal(t, script+": "+result.Stdout+result.Stderr+result.Error, script+": ok\n")
	}
	Equal(t, run(w, nasty, hooks.Hook{Argv: []string{"sh", "-ec", `[[ -n $1 ]] && printf %s "$1"`, "_", "{{ticket_title}}"}}).Stdout, nasty)
	Equal(t, run(w, nasty, hooks.Hook{Run: "[[ -n {{ticket_title}} ]] && printf %s {{ticket_title}}"}).Stdout, nasty)
}

func TestAHookThatShUnderstandsStaysWithIt(t *testing.T) {
	w := New(t)
	for _, script := range []string{
		"true", "bash -c '[[ -d . ]]'", "echo '[[ $RANDOM {a,b}' >/dev/null # &>", "cat >/dev/null <<E\n{a,b}\nE", ": {name:a,id:b} HEAD@{1} {}",
		"UID=1 2>/dev/null true; : $UID", ": ${EUID:-0} $BASH_VERSION", "export A=b; : >&2 2>&- $((1 + 2))", "command -v source >/dev/null",
	} {
		Equal(t, script+": "+run(w, "", hooks.Hook{Run: script + "\necho $0"}).Stdout, script+": /bin/sh\n")
	}
}

func TestEchoIsTheSameWhenBashStandsIn(t *testing.T) {
	Need(t, "bash")
	w := New(t)
	const script = `echo 'a\nb'`
	Equal(t, run(w, "", hooks.Hook{Run: "[[ -d . ]]; " + script}).Stdout, run(w, "", hooks.Hook{Run: script}).Stdout)
}

func TestAHookThatNoShellUnderstandsFailsBeforeItStarts(t *testing.T) {
	w, dash := New(t), Need(t, "dash")
	for _, script := range bashScripts {
		set := Must(compile(hooks.PreMerge, hooks.Hook{Run: script}))
		_, err := set.Run(t.Context(), hooks.PreMerge, nil, &hooks.RunOptions{Dir: w.Dir, Env: w.Env, Shell: dash})
		Is(t, err, hooks.ErrVetoed)
		Contains(t, err.Error(), "lacks; write it in POSIX shell")
	}
	Equal(t, w.Sh(w.Dir, "ls"), "home")

	w.Run(w.Dir, "ln", "-s", dash, w.Path("home", "sh"))
	w.Env = w.Env.With("PATH=" + w.Home)
	Contains(t, run(w, "", hooks.Hook{Run: "sh -c '[[ -d . ]]'"}).Error, "uses [[ ]], which sh lacks", "install bash")
}

func TestBashItselfPassesForEveryBashism(t *testing.T) {
	t.Parallel()
	w, bash := New(t), Need(t, "bash")
	for _, script := range bashScripts {
		set := Must(compile(hooks.PreMerge, hooks.Hook{Run: script}))
		_, err := set.Run(t.Context(), hooks.PreMerge, nil, &hooks.RunOptions{Dir: w.Dir, Env: w.Env, Shell: bash})
		Check(t, err)
	}
}
