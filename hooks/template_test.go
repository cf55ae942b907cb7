package hooks_test

import (
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
)

func runWithPort(w *World, port string, hook hooks.Hook) hooks.Result {
	opts := &hooks.RunOptions{Dir: w.Dir, Env: w.Env}
	return Must(Must(compile(hooks.PostCreate, hook)).Run(w.T.Context(), hooks.PostCreate, hooks.Vars{"port": port}, opts)).Results[0]
}

func TestANumberMayStandInCode(t *testing.T) {
	w := New(t)
	for _, script := range []string{
		"echo $(({{port}} + 1))", `echo "$(({{add .port 2}} - 1))"`, "echo $(({{port | default 3000}} + 1))", "{{$p := port}}echo $(({{$p}} + 1))",
		"echo ${PORT:-{{add port 1}}}", `echo "${PORT:-{{port | add1}}}"`, `printf '{{add port 1}}\n'`, "echo `echo {{add port 1}}`",
		"sh -c 'echo $(({{port}} + 1))'", "cat <<'E'\n{{add port 1}}\nE", "echo {{add port 1}}>f; cat f",
	} {
		result := runWithPort(w, "4000", hooks.Hook{Run: script})
		Equal(t, script+": "+result.Stdout+result.Error, script+": 4001\n")
	}
	Equal(t, runWithPort(w, "4000", hooks.Hook{Argv: []string{"sh", "-c", "echo {{port}}"}}).Stdout, "4000\n")

	for _, script := range []string{
		"echo $(({{port | default branch}}))", "echo $(({{branch | default port}}))", "echo $(({{print port branch}}))",
		"echo $(({{port}} + @))", "echo ${{port}}", "{{$p := port}}{{$p = branch}}echo $(({{$p}}))",
	} {
		Is(t, loadError(script), hooks.ErrInvalid)
	}
}

func TestAPortThatIsNoNumberNeverReachesTheShell(t *testing.T) {
	w := New(t)
	for _, script := range []string{
		"eval echo {{port}}", "eval echo {{port | default 1}}", "{{$p := port}}eval echo {{$p}}", "echo {{add port 1}}",
		"{{$p := port}}{{range list 1 2}}eval echo {{$p}};{{$p = print $.port}}{{end}}",
	} {
		Contains(t, runWithPort(w, "$(touch x)", hooks.Hook{Run: script}).Error, "not a port number")
	}
	Equal(t, w.Sh(w.Dir, "ls"), "home")
}

func TestUsingAMissingPortFailsAndTestingItDoesNot(t *testing.T) {
	w := New(t)
	for _, hook := range []hooks.Hook{
		{Run: "echo {{port}}"}, {Run: "echo {{add .port 1}}"}, {Run: "echo {{$.port | add1 | default 1}}"}, {Run: "echo {{port | raw}}"},
		{Run: "{{$p := port}}echo {{$p}}"}, {Run: "echo {{with add port 1}}{{.}}{{end}}"}, {Run: `echo {{printf ":%s" port}}`},
		{Run: "echo {{role | default port}}"}, {Run: "echo {{or role port}}"},
		{Argv: []string{"echo", "{{port}}"}}, {Run: "true", Env: map[string]string{"P": "{{port}}"}}, {Run: "true", Dir: "{{port}}"},
	} {
		Contains(t, runWithPort(w, "", hook).Error, "there is no port here", "{{if port}}")
	}
	for _, action := range []string{
		"{{if port}}{{add port 1}}{{else}}7{{end}}", "{{with port}}{{.}}{{else}}7{{end}}", `{{if eq .port ""}}7{{end}}`,
		`{{$p := "x"}}{{if port}}{{$p = port}}{{end}}{{$p | replace "x" "7"}}`, "{{or 7 port}}",
		"{{if not (gt (int port) 0)}}7{{end}}", "{{port | default 7}}", "{{add (or port 6) 1}}", "{{$p := port}}{{if $p}}{{$p}}{{else}}7{{end}}",
	} {
		result := runWithPort(w, "", hooks.Hook{Run: "echo " + action})
		Equal(t, action+": "+result.Stdout+result.Error, action+": 7\n")
	}
}

func TestTheErrorForAnotherProgramsBracesShowsAFormThatWorks(t *testing.T) {
	const escaped = "{{`{{.Names}}`}}"
	for _, format := range []string{"{{.Names}}", "{{json .}}", "{{range .Mounts}}"} {
		Contains(t, loadError("docker ps --format '"+format+"'").Error(), escaped)
	}
	w := New(t)
	for _, script := range []string{"echo '" + escaped + "'", "echo " + escaped, `sh -c "echo '` + escaped + `'"`, "cat <<'E'\n" + escaped + "\nE"} {
		Equal(t, run(w, "", hooks.Hook{Run: script}).Stdout, "{{.Names}}\n")
	}
}
