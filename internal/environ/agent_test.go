package environ_test

import (
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/environ"
	. "github.com/coppice/coppice/internal/testenv"
)

func parse(entries string) environ.Env { return strings.Fields(entries) }

func TestAChildGetsTheUsersValuesBack(t *testing.T) {
	dir := t.TempDir()
	user := parse("HOME=/h CODEX_HOME=/mine PAGER=less KEY=secret")
	launch := map[string]string{"CODEX_HOME": "/private", "ACME_HOME": "/private", "OTHER": "/private"}
	Check(t, user.SaveReplaced(dir, launch))
	Lacks(t, New(t).Read(dir, "environment.json"), "secret")

	agent := user.With(parse("CODEX_HOME=/private ACME_HOME=/private OTHER=/on-purpose COPPICE_ROLE=r COPPICE_MARK=m")...).
		With(parse("GEMINI_CLI=1 GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_COUNT=8 PAGER=cat")...).
		With("COPPICE_POLICY=" + dir + "/policy.json")
	Equal(t, agent.OfUser(), parse("HOME=/h KEY=secret CODEX_HOME=/mine OTHER=/on-purpose PAGER=less"))
}

func TestWithNoNoteOnlyWhatIsSurelyAnAgentsIsDropped(t *testing.T) {
	const launch = "/app/.git/worktrees/a/coppice/worktree/launches/x"
	for _, agents := range []string{
		"CODEX_HOME=" + launch + "/codex COPPICE_POLICY=" + launch + "/policy.json",
		"OPENCODE_CONFIG=" + launch + "/opencode.json OPENCODE_CONFIG_CONTENT={} OPENCODE=1 AGENT=1",
		"CLAUDE_CONFIG_DIR=/app/.git/coppice/roles/mayor-abc/claude",
		"CLAUDECODE=1 CLAUDE_CODE_CHILD_SESSION=1 CLAUDE_CODE_MESSAGING_TOKEN=t GIT_EDITOR=true",
		"COPPICE_TICKET_ID=t CORTEX_TICKET_ID=t COPPICE_PORT=1 GT_ROLE=mayor COPPICE_WORKER=1 COPPICE_SESSION=s",
	} {
		Equal(t, parse("HOME=/h "+agents).OfUser(), parse("HOME=/h"))
	}
	users := parse("CODEX_HOME=/mine OPENCODE_CONFIG_CONTENT={} AGENT=smith GIT_EDITOR=true GIT_CONFIG_GLOBAL=/dev/null")
	Equal(t, users.OfUser(), users)
}
