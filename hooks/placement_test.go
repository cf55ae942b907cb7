package hooks_test

import (
	"strings"
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
)

// loadError compiles a script in which @ stands for a value.
func loadError(script string) error {
	_, err := compile(hooks.PostCreate, hooks.Hook{Run: strings.ReplaceAll(script, "@", "{{branch}}")})
	return err
}

func TestAValueIsNeitherProgramNorCodeBehindAnyOptions(t *testing.T) {
	for _, script := range []string{
		"nice -n 5 @", "/usr/bin/env @", "timeout 5 @", "timeout -s KILL --kill-after 1 5 @", "sudo -u app A=b nice -n5 @", "env -u A -C dir @",
		"env - @", "env -S @", "env -@ make", "flock lock @", "flock lock -c 'echo @'", "xargs -n 1 @", "time -f %e @", "stdbuf -o L @",
		`find . -exec @ {} \;`, "timeout 5 ssh host @", "/usr/bin/printf @", "printf -v x @", "printf -- @",
		"sh -c -e @", "sh -c -- @", "sh +x -c @", "bash -O extglob -c @", "bash --rcfile rc -c @", "sh -@ x", `sh -$X "echo @"`,
		"python3 -W ignore -c @", "python3 -c@", "ruby -I lib -e @", "perl -e 1 -e @", "perl -lne @", "perl -M@ x.pl", "php -d a=b -r @",
		"node -r x -e @", "node -pe @", "node -p @", "node --print @", "node --eval=@", "fish --command @",
		"docker exec -u node app node -e @", "docker run --rm node -e @", "unshare -u sh -c @", "uv run python -c @",
		"echo @ | sh -s x", "echo @ | python3 - x", "echo @ | python3 -W ignore", "echo @ | perl -Mstrict", "echo @ | timeout 5 sh",
		"echo @ | (cd app && sh)", "echo @ | sh /dev/stdin", "echo @ | . /dev/stdin", "bash <(echo @)", "bash < <(echo @)",
		"echo @ | xargs -I{} sh -c 'echo {}'", "echo @ | xargs -I % sh -c 'echo %'", "echo @ | xargs sh -c", "echo @ | xargs env",
	} {
		err := loadError(script)
		if err == nil || !strings.Contains(err.Error(), "cannot be kept as data") {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestAValueMayBeAnOrdinaryArgument(t *testing.T) {
	for _, script := range []string{
		"docker exec -u node -e BRANCH=@ app make", "docker compose exec -w /home/node -e BRANCH=@ app make", "grep node -e @ file",
		"ruby -Itest @/test/smoke_test.rb", "ruby -rerb @/x.rb", "perl -MData::Dumper @/x.pl", "perl -pi.before -e 1 @", "python3 -Wonce @/x.py",
		"python3 -m pytest -c @/pytest.ini", "python3 -c 'pass' -c @", "node -e 1 @", "node -pe 1 @", `sh -c 'echo "$1"' _ @`,
		"env -C @ make", "env --chdir=@ make", "sudo -u @ make", "timeout 5 make @", "timeout 5 @/run.sh", "flock @/lock make", "nice -n @ make",
		`find @ -exec rm {} + -name @`, `printf '- %s\n' @`, "diff <(echo @) file", "python3 x.py <(echo @)",
		"echo @ | python3 tools/notify.py -s", "echo @ | python3 -s x.py", "echo @ | python3 -mjson.tool", "echo @ | perl -pe1", "echo @ | sh x.sh -s",
		"echo @ | xargs", "echo @ | xargs git branch -D", "echo @ | xargs $TOOL", `echo @ | xargs -I{} sh -c 'echo "$1"' _ {}`,
	} {
		if err := loadError(script); err != nil {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestEveryRenderingOfAnArgvListIsChecked(t *testing.T) {
	for _, argv := range [][]string{
		{"sh", "{{if role}}-e{{else}}-c{{end}}", "echo {{branch}}"},
		{"{{if role}}echo{{else}}sh{{end}}", "{{if base}}-e{{else}}-c{{end}}", "echo {{branch}}"},
		{"{{if role}}{{branch}}{{else}}{{path}}/run{{end}}"},
		{"timeout", "5", "{{branch}}"},
	} {
		_, err := compile(hooks.PostCreate, hooks.Hook{Argv: argv})
		Is(t, err, hooks.ErrInvalid)
	}
	// What raw prints is known only when the hook runs.
	result := run(New(t), "echo code", hooks.Hook{Argv: []string{"sh", `{{"-c" | raw}}`, "{{ticket_title}}"}})
	Contains(t, result.Error, "cannot be kept as data")
	Equal(t, result.Stdout, "")
}
