package testenv

import (
	"os"
	"os/exec"
	"strings"

	"github.com/coppice/coppice/internal/layout"
)

// exampleProject is the shell script that makes what [EnterProject] describes.
const exampleProject = `
mkdir bin home app
printf '#!/bin/sh%s' "$1" >bin/claude
chmod +x bin/claude
echo '{"mcpServers": {"filesystem": {"command": "cat"}, "playwright": {"command": "cat"}}}' >home/.claude.json
printf '[user]\nname = Test\nemail = test@example.com\n' >home/.gitconfig
cd app
git init -q -b main
git commit -q --allow-empty -m Start
`

// listingAgent says what it was given.
const listingAgent = `
for arg; do case $arg in --mcp-config=*) config=${arg#*=} ;; esac; done
echo "$COPPICE_ROLE in ${PWD##*/} with" $(sed -n 's/^    "\(.*\)": {.*/\1/p' "$config")
`

// AskingAgent asks to run its prompt, by the hook that a headless Claude Code would
// call, and gives its result as that client does.
const AskingAgent = `
for prompt; do :; done
launch=${COPPICE_POLICY%/*}
helper=$(sed -n '/PermissionRequest/,$p' "$launch/settings.json" | grep -o '"command": *"/[^"]*' | head -n1 | cut -d'"' -f4)
hook() { echo "{\"session_id\":\"c1\",\"hook_event_name\":$1}" | "$helper" coppice-helper signal "$launch"; }
hook '"SessionStart"'
case $(hook '"PermissionRequest","tool_name":"Bash","tool_input":{"command":"'"$prompt"'"}') in
*'"allow"'*) result="I ran $prompt" ;;
*) result="I may not run $prompt" ;;
esac
echo '{"type":"result","session_id":"c1","total_cost_usd":0.02,"result":"'"$result"'"}'
`

// EnterProject moves the whole process into a scratch repository and home, for
// an Example, which has no testing.T and shows no options. The user there has
// the servers filesystem and playwright, and claude is a script that says what
// it was given. Use it as: defer testenv.EnterProject()()
func EnterProject() (leave func()) { return EnterProjectWith(listingAgent) }

// EnterProjectWith is [EnterProject] with another shell script as claude.
func EnterProjectWith(agent string) (leave func()) {
	dir := layout.Real(Must(os.MkdirTemp("", "coppice-example-")))
	previousDir := Must(os.Getwd())
	previousEnv := os.Environ()

	replaceEnv([]string{
		"HOME=" + dir + "/home",
		"PATH=" + dir + "/bin:" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1",
	})
	cmd := exec.Command("sh", "-ec", exampleProject, "sh", agent)
	cmd.Dir = dir
	Must(cmd.Output())
	mustChdir(dir + "/app")

	return func() {
		replaceEnv(previousEnv)
		mustChdir(previousDir)
		_ = os.RemoveAll(dir) // This can fail while background work still writes there.
	}
}

func mustChdir(dir string) {
	if err := os.Chdir(dir); err != nil {
		panic(err)
	}
}

// replaceEnv makes env the whole environment of the process.
func replaceEnv(env []string) {
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
}
