package git_test

import (
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/git"
	. "github.com/coppice/coppice/internal/testenv"
)

const (
	topFile    = ".mcp.json"
	nestedFile = ".claude/settings.local.json"
)

// surelyIgnored asks about those two files, and also says whether that took a run of git.
func surelyIgnored(t *testing.T, w *World, root string) (ignored []string, ranGit bool) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	run := Must(git.New(w.Env, logger)).In(root)
	ignored = Must(run.SurelyIgnored(t.Context(), root+"/.git", root+"/.git", topFile, nestedFile))
	return ignored, log.Len() > 0
}

func TestATrackedFileIsNeverSurelyIgnored(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Write(root+"/.gitignore", topFile+"\n"+nestedFile)
	w.Commit(root, topFile, "{}")
	ignored, _ := surelyIgnored(t, w, root)
	Equal(t, ignored, []string{nestedFile})
}

func TestGitIsAskedUnlessTheRulesArePlain(t *testing.T) {
	both := []string{nestedFile, topFile}
	for name, c := range map[string]struct {
		script  string
		ignored []string
		ranGit  bool
	}{
		"plain":                     {"true", both, false},
		"another file is kept":      {"echo '!.env.example' >.gitignore", both, false},
		"saved on Windows":          {`printf '\357\273\277!.mcp.json\r\n' >.gitignore`, []string{nestedFile}, true},
		"kept in another case":      {"git config core.ignoreCase true; echo '!.MCP.json' >.gitignore", []string{nestedFile}, true},
		"kept by its own folder":    {"mkdir .claude; echo '!*.json' >.claude/.gitignore", []string{topFile}, true},
		"a wildcard":                {"echo '*.json' >.git/info/exclude", both, true},
		"rules that git won't read": {"mv .git/info/exclude rules; ln -sf rules .gitignore", nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := New(t)
			root := w.Repo("app")
			w.Write(root+"/.git/info/exclude", "/"+topFile+"\n/"+nestedFile+"\n")
			w.Sh(root, c.script)
			ignored, ranGit := surelyIgnored(t, w, root)
			Equal(t, ignored, c.ignored)
			Equal(t, ranGit, c.ranGit)
		})
	}
}

// A wrong yes would put a secret where a commit can take it.
func TestGitAgreesOnWhatIsIgnoredUnderAnyRules(t *testing.T) {
	spelled := []string{"/.mcp.json", ".mcp.json", "**/.mcp.json", ".claude", "/.claude/", "**/.claude/", nestedFile, "**/" + nestedFile}
	others := []string{
		"*", "*/", "/*", "**", "*.json", ".*", ".mcp.json/", ".mcp.json ", " .mcp.json", "#.mcp.json", "?mcp.json", `\.mcp.json`,
		"[.]mcp.json", ".MCP.JSON", "settings.local.json", ".claude/*", ".claude/**", ".claude/other", "x/.mcp.json", "/", "other",
	}
	w := New(t)
	root := w.Repo("app")
	run := Must(git.New(w.Env, slog.Default())).In(root)
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(rules []string) string { return rules[random.IntN(len(rules))] }
	withoutGit := 0
	for range 150 {
		rules := []string{pick(spelled), pick(spelled), pick(spelled), pick(spelled), pick(others), "!" + pick(append(others, spelled...))}
		files := map[string]string{".git/info/exclude": "", ".gitignore": "", ".claude/.gitignore": ""}
		for _, i := range random.Perm(len(rules)) {
			file := pick([]string{".git/info/exclude", ".gitignore", ".gitignore", ".claude/.gitignore"})
			files[file] += rules[i] + pick([]string{"\n", "\r\n"})
		}
		for file, text := range files {
			w.Write(root+"/"+file, text)
		}
		ignored, ranGit := surelyIgnored(t, w, root)
		if ranGit {
			continue
		}
		withoutGit++
		byGit := Must(run.Ignored(t.Context(), []string{topFile, nestedFile}))
		if len(byGit) != len(ignored) {
			t.Errorf("git ignores %q and not %q, under %q", byGit, ignored, files)
		}
	}
	if withoutGit < 10 {
		t.Errorf("only %d sets of rules were plain", withoutGit)
	}
}
