package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const root = "../.."

func pages() []string {
	return append(Must(filepath.Glob(root+"/docs/*.md")), root+"/README.md")
}

func read(file string) string { return string(Must(os.ReadFile(file))) }

func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(read(page), -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEveryCommandRuns(t *testing.T) {
	t.Parallel()
	bash := Need(t, "bash")
	for _, page := range pages() {
		if page == tutorial {
			continue // It makes its own project, and has its own test.
		}
		if script := strings.Join(blocks(page, "sh"), ""); script != "" {
			t.Run(filepath.Base(page), func(t *testing.T) {
				t.Parallel()
				w, app := newProject(t)
				for _, settings := range blocks(page, "jsonc") {
					w.Write(app+"/.coppice.json", settings)
				}
				w.Run(app, bash, "-xec", script)
			})
		}
	}
}

// newProject is a clone with servers in each scope, a tag and a pull request.
func newProject(t *testing.T) (w *World, app string) {
	w = New(t)
	origin := w.Repo("origin")
	w.Sh(origin, "git tag v1.2; git update-ref refs/pull/123/head HEAD; git clone -q . ../app")
	probe := fmt.Sprintf(`{"command": %q, "args": ["probe"]}`, Build(t, Module+"/internal/mcptest/probe"))
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"filesystem": %[1]s, "playwright": %[1]s, "context7": %[1]s}}`, probe))
	w.Write(w.Path("app", ".mcp.json"), fmt.Sprintf(`{"mcpServers": {"docs": %s}}`, probe))
	for _, standIn := range []string{"claude", "codex", "npm"} {
		w.Write(w.Path("bin", standIn), "#!/bin/sh\n")
	}
	installCommands(t, w)
	return w, w.Path("app")
}

// installCommands puts coppice and spawner first on the world's PATH.
func installCommands(t *testing.T, w *World) {
	Check(t, os.MkdirAll(w.Path("bin"), 0o755))
	Check(t, os.Symlink(Build(t, Module+"/examples/cli"), w.Path("bin", "coppice")))
	Check(t, os.Symlink(Build(t, Module+"/examples/spawner"), w.Path("bin", "spawner")))
	w.Env = w.Env.With("PATH=" + w.Path("bin") + ":" + os.Getenv("PATH"))
	t.Cleanup(func() {
		w.Run(w.Dir, w.Path("bin", "coppice"), "gateway", "stop")
		w.AwaitBackgroundWork()
	})
}

func trimmedLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line != "func main() {" {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestEveryGoBlockIsAnExcerptOfATest(t *testing.T) {
	var tests [][]string
	Check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests = append(tests, trimmedLines(read(path)))
		}
		return err
	}))
	for _, page := range pages() {
		for _, block := range blocks(page, "go") {
			holdsBlock := func(test []string) bool {
				wanted := trimmedLines(block)
				for _, line := range test {
					if len(wanted) > 0 && line == wanted[0] {
						wanted = wanted[1:]
					}
				}
				return len(wanted) == 0
			}
			if !slices.ContainsFunc(tests, holdsBlock) {
				t.Errorf("%s: no test has these lines, in this order:\n%s", page, block)
			}
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*\.[^)#:]*)?(?:#([^)]*))?\)`).FindAllStringSubmatch(read(page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if !state.Exists(target) || link[2] != "" && !slices.Contains(anchors(target), link[2]) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}

// anchors returns the names by which GitHub links to a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(read(page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
