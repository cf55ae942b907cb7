package hooks_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/proc"
	. "github.com/coppice/coppice/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const nasty = "it's \"$(touch x)\" `touch x`; #\n* \\"

func compile(event hooks.Event, list ...hooks.Hook) (*hooks.Set, error) {
	return hooks.Compile(map[hooks.Event][]hooks.Hook{event: list}, nil)
}

func run(w *World, title string, hook hooks.Hook) hooks.Result {
	opts := &hooks.RunOptions{Dir: w.Dir, Env: w.Env}
	return Must(Must(compile(hooks.OnPickup, hook)).Run(w.T.Context(), hooks.OnPickup, hooks.Vars{"ticket_title": title, "path": "/a/b", "port": "4000"}, opts)).Results[0]
}

func TestAValueArrivesByteForByteInEveryPosition(t *testing.T) {
	t.Parallel()
	parts := map[string]string{
		`{{ticket_title}}`: "\x00", `'{{.ticket_title}}'`: "\x00", `"{{ticket_title}}"`: "\x00", `'a"{{ticket_title}}$b'`: "a\"\x00$b",
		`"it's {{ticket_title}}\$"`: "it's \x00$", `x`: "x", `\'`: "'", `"$(printf %s. {{ticket_title}})"`: "\x00.",
		`{{if true}}'{{ticket_title}}'{{end}}`: "\x00", `{{range list 1 2}}"{{$.ticket_title}}"{{end}}`: "\x00\x00",
	}
	frames := []string{"printf %s @", "v=@; printf %s \"$v\"", "for v in @; do printf %s \"$v\"; done", "f() { printf %s @; }; f # {{ticket_title}}", "sh -c 'printf %s \"$1\"' _ @"}
	var sources []string
	for source := range parts {
		sources = append(sources, source)
	}
	slices.Sort(sources)
	fragment := rapid.OneOf(rapid.SampledFrom([]string{nasty, "'", `"`, "$HOME", "\n", "-n", "~", "{a,b}", "\\\n", "\xff", "{{.}}", "!"}), rapid.StringMatching(`[^\x00]{0,4}`))
	for _, shell := range []string{"sh", "bash"} {
		t.Run(shell, func(t *testing.T) {
			w, path := New(t), Need(t, shell)
			rapid.Check(t, func(t *rapid.T) {
				title := strings.Join(rapid.SliceOfN(fragment, 0, 5).Draw(t, "title"), "")
				var word, want string
				for _, source := range rapid.SliceOfN(rapid.SampledFrom(sources), 1, 4).Draw(t, "parts") {
					word, want = word+source, want+strings.ReplaceAll(parts[source], "\x00", title)
				}
				set := Must(compile(hooks.OnPickup, hooks.Hook{Run: strings.Replace(rapid.SampledFrom(frames).Draw(t, "frame"), "@", word, 1)}))
				var got strings.Builder
				Must(set.Run(t.Context(), hooks.OnPickup, hooks.Vars{"ticket_title": title}, &hooks.RunOptions{Dir: w.Dir, Env: w.Env, Shell: path, Output: &got}))
				if got.String() != want || w.Sh(w.Dir, "ls") != "home" {
					t.Fatalf("got %q, want %q", &got, want)
				}
			})
		})
	}
}

func TestValuesAlsoArriveByArgvEnvironmentAndHereDocument(t *testing.T) {
	w := New(t)
	for _, hook := range []hooks.Hook{
		{Argv: []string{"printf", `%s\n`, "{{ticket_title}}"}},
		{Run: `printf '%s\n' "$COPPICE_TICKET_TITLE"`},
		{Run: `printf '%s\n' "$T"`, Env: map[string]string{"T": "{{ticket_title}}"}, Dir: "home"},
		{Run: "cat <<END\n{{ticket_title}}\nEND"},
	} {
		Equal(t, run(w, nasty+"\nEND\ntouch x", hook).Stdout, nasty+"\nEND\ntouch x\n")
	}
	Equal(t, run(w, "Fix Login Page Now", hooks.Hook{Run: "echo {{ticket_title | kebabcase | trunc 9}} {{path | base}} {{add port 1}}"}).Stdout, "fix-login b 4001\n")
	Equal(t, run(w, "echo a; echo b", hooks.Hook{Run: "{{ticket_title | raw}}"}).Stdout, "a\nb\n")
	Contains(t, run(w, "a\x00b", hooks.Hook{Run: "echo {{ticket_title}}"}).Error, "NUL")
	Contains(t, run(w, strings.Repeat("x", 4<<20), hooks.Hook{Run: "true"}).Error, "longer than the system")
}

func TestAPositionThatCannotBeMadeSafeIsRefusedAtLoad(t *testing.T) {
	for _, script := range []string{
		"@", "./@ x", "env A=b @", "eval echo @", `command eval "$(echo @)"`, `sh -c "echo @"`, "xargs bash -eo pipefail -c 'echo @'", `python3 -c "print('@')"`,
		"echo $((@))", "[[ @ -eq 1 ]]", "a[@]=1", "declare -i n=@", "export @", "echo `echo @`", "echo ${x:-@}", "echo $'@'", `echo \@`, `echo "\@"`, "echo $@",
		"cat <<'E'\n@\nE", "sh <<E\necho @\nE", "echo @ | sh", "trap 'echo @' EXIT", "printf @", "ssh host echo @", "{{if branch}}echo{{else}}eval{{end}} @",
	} {
		_, err := compile(hooks.PostCreate, hooks.Hook{Run: strings.ReplaceAll(script, "@", "{{branch}}")})
		if !errors.Is(err, hooks.ErrInvalid) || !strings.Contains(err.Error(), "cannot be kept as data") {
			t.Errorf("%s: %v", script, err)
		}
	}
	_, err := compile(hooks.PostCreate, hooks.Hook{Argv: []string{"bash", "-c", "echo {{branch}}"}})
	Is(t, err, hooks.ErrInvalid)
	for _, script := range []string{
		"@/setup.sh @", "env A=@ make", "export A=@", "sh @/x.sh -c @", "echo @ >@.txt", "echo @ | sh x.sh", "[ @ = x ]", "case @ in a) ;; esac",
		"{{if branch}}'{{end}}echo{{if branch}}'{{end}}",
	} {
		Must(compile(hooks.PostCreate, hooks.Hook{Run: strings.ReplaceAll(script, "@", "{{path}}")}))
	}
}

func TestEveryFaultIsReportedAtLoad(t *testing.T) {
	_, err := hooks.Compile(map[hooks.Event][]hooks.Hook{
		"post_creat": {{Run: "true"}},
		"on_pickup":  {{Name: "notify", Run: "echo {{if false}}{{.commit_message}}{{end}} {{tiket_id}}"}, {}, {Run: "echo {{"}, {Run: "echo 'open"}},
		"pre_merge":  {{Run: `echo {{getHostByName "x"}}`}, {Run: "echo {{trunc branch}}"}},
	}, nil)
	Contains(t, err.Error(), "8 problems", `did you mean "post_create"`, "on_pickup[0] (notify): commit_message", "tiket_id is not set", "ticket_slug",
		`either "run" or "argv"`, "does not parse", "no function getHostByName", "wrong number of args")
}

func TestOnlyVetoEventsStopAtAFailure(t *testing.T) {
	list := []hooks.Hook{{Run: "echo out; echo err >&2; exit 3"}, {Run: "true"}}
	report := Must(Must(compile(hooks.PostCreate, list...)).Run(t.Context(), hooks.PostCreate, nil, nil))
	first := report.Results[0]
	Equal(t, fmt.Sprint(report.Success, len(report.Results), first.ExitCode, " ", first.Stdout, first.Stderr), "false 2 3 out\nerr\n")
	report, err := Must(compile(hooks.PreCreate, list...)).Run(t.Context(), hooks.PreCreate, nil, nil)
	Is(t, err, hooks.ErrVetoed)
	Equal(t, len(report.Results), 1)
}

func TestOutputKeepsItsHeadAndTail(t *testing.T) {
	out := run(New(t), "", hooks.Hook{Run: "echo first; yes | head -c 3000000; echo last"}).Stdout
	if !strings.HasPrefix(out, "first\n") || !strings.HasSuffix(out, "last\n") || len(out) > 33<<10 {
		t.Errorf("%d bytes", len(out))
	}
}

func pidIn(w *World, file string) int {
	return Must(strconv.Atoi(strings.TrimSpace(w.Read(w.Path(file)))))
}

func TestATimeoutOrCancellationEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	w := New(t)
	const stubborn = "(trap '' TERM; sleep 600) & echo $! >pid; echo started; wait"
	gone := func() bool { _, err := proc.Identify(pidIn(w, "pid")); return err != nil }
	Contains(t, run(w, "", hooks.Hook{Run: stubborn, Timeout: hooks.Duration(time.Second)}).Error, "timed out after 1s")
	Eventually(t, "the grandchild is gone", gone)

	ctx, cancel := context.WithCancel(t.Context())
	_, err := Must(compile(hooks.OnSubmit, hooks.Hook{Run: stubborn})).Run(ctx, hooks.OnSubmit, nil, &hooks.RunOptions{Dir: w.Dir, Output: onWrite(cancel)})
	Is(t, err, context.Canceled)
	Eventually(t, "the grandchild is gone", gone)
}

type onWrite func()

func (f onWrite) Write(data []byte) (int, error) { f(); return len(data), nil }

func TestABackgroundChildIsASuccessAndLivesOn(t *testing.T) {
	t.Parallel()
	w := New(t)
	result := run(w, "", hooks.Hook{Run: "(for i in $(seq 3000); do [ -e go ] && break; sleep 0.02; done; echo log; sleep 0.1; echo log; touch survived) & echo started"})
	Equal(t, fmt.Sprint(result.Success, " ", result.Stdout), "true started\n")
	w.Write(w.Path("go"), "")
	Eventually(t, "the child has logged", func() bool { _, err := os.Stat(w.Path("survived")); return err == nil })
}

func TestHooksGetNoInputAndNoInheritedRepository(t *testing.T) {
	w := New(t)
	w.Env = w.Env.With("GIT_DIR=/elsewhere", "GIT_INDEX_FILE=/elsewhere/index")
	Equal(t, run(w, "", hooks.Hook{Run: `cat; echo "[$GIT_DIR$GIT_INDEX_FILE]"`}).Stdout, "[]\n")
}

func Example() {
	events := hooks.Events()
	events["on_deploy"] = hooks.Spec{Vars: []string{"title"}, Veto: true}
	set, _ := hooks.Compile(map[hooks.Event][]hooks.Hook{
		"on_deploy": {{Run: "echo Deploying {{title}}"}},
	}, &hooks.Options{Events: events})

	report, _ := set.Run(context.Background(), "on_deploy", hooks.Vars{"title": "$(reboot); it's fine"}, nil)
	fmt.Print(report.Results[0].Stdout)
	// Output: Deploying $(reboot); it's fine
}
