package workspace

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/glob"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

// proposeWarmHooks returns commented lines for the starter file. Live hooks would make
// the next create refuse until they were trusted.
func proposeWarmHooks(ctx context.Context, run git.Runner, main string) string {
	files := listProjectFiles(ctx, run, main)
	var lines strings.Builder
	made := map[string]bool{}
	for _, i := range installers() {
		if made[i.folder] || !state.Exists(filepath.Join(main, i.lockFile)) {
			continue
		}
		made[i.folder] = true
		hook := hooks.Hook{Run: i.run, Inputs: i.inputs(files)}
		if hook.Inputs == nil {
			lines.WriteString("    //   // The install builds, copies or reads your own source, so it has no inputs. List that source to narrow it.\n")
		}
		fmt.Fprintf(&lines, "    //   %s,\n", jsonc.Marshal(hook))
	}
	if lines.Len() == 0 {
		return `    // "warm": [{"run": "make deps", "inputs": ["Makefile"]}],` + "\n"
	}
	return `    // "warm": [` + "\n" + lines.String() + "    // ],\n"
}

// inputs returns what the installer reads in this project, or nil if that may be anything.
func (i installer) inputs(files projectFiles) (inputs []string) {
	for pattern, sign := range i.readsSourceIf {
		if slices.ContainsFunc(files.contents(pattern), regexp.MustCompile(sign).MatchString) {
			return nil
		}
	}
	for _, pattern := range i.alsoReads {
		if len(files.matching(pattern)) > 0 {
			inputs = append(inputs, pattern)
		}
	}
	inputs = append(inputs, i.lockFile)
	if i.follow == nil {
		return inputs
	}
	more, known := i.follow(files)
	if !known {
		return nil
	}
	return append(inputs, more...)
}

// projectFiles are the main checkout's files that a new worktree has, or will have once
// they are committed.
type projectFiles struct {
	main  string
	paths []string
}

// listProjectFiles lists nothing where git fails, as in a bare layout with no checkout.
func listProjectFiles(ctx context.Context, run git.Runner, main string) projectFiles {
	run = run.In(main)
	paths, _ := run.Records(ctx, "ls-files", "-z", "--cached")
	// A folder that is not tracked may be a node_modules that nobody has ignored yet.
	untracked, _ := run.Records(ctx, "ls-files", "-z", "--others", "--exclude-standard", "--directory")
	included, _ := run.Records(ctx, "ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-from=.worktreeinclude")
	return projectFiles{main: main, paths: slices.Concat(paths, untracked, included)}
}

func (f projectFiles) matching(pattern string) []string {
	return slices.DeleteFunc(slices.Clone(f.paths), func(file string) bool { return !glob.Match(pattern, file) })
}

// contents returns the text of each file that matches.
func (f projectFiles) contents(pattern string) (texts []string) {
	for _, file := range f.matching(pattern) {
		if content, err := os.ReadFile(filepath.Join(f.main, file)); err == nil {
			texts = append(texts, string(content))
		}
	}
	return texts
}

// followNodeScripts gives up if a package.json runs a script at install.
func followNodeScripts(files projectFiles) (more []string, known bool) {
	// These only set up git's hooks, or apply the patches.
	harmless := []string{"", "husky", "husky install", "simple-git-hooks", "lefthook install", "patch-package"}
	atInstall := []string{"preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare", "postprepare", "dependencies", "pnpm:devPreinstall"}
	for _, manifest := range files.contents("package.json") {
		scripts := gjson.Get(manifest, "scripts").Map()
		if slices.ContainsFunc(atInstall, func(name string) bool { return !slices.Contains(harmless, scripts[name].Str) }) {
			return nil, false
		}
	}
	return nil, true
}

// The lines of a requirements file that make pip read more.
var (
	pipComment   = lazy.Regexp(`(^|\s)#.*`)
	pipReference = lazy.Regexp(`^(?:--requirement|--constraint|-r|-c)[\s=]*["']?(.+?)["']?$`)
	// A project or a folder of wheels on this disk is named by a path, and not by a URL.
	pipLocal = lazy.Regexp(`\bfile:|^[./]|@\s*[./]|^(-e|--editable|-f|--find-links)[^:]*$|^[^\s:]*/[^:]*$|^[^:]*\.(whl|zip|tar\.gz)\b`)
)

// followRequirements returns the files that requirements.txt brings in with -r and -c,
// at any depth.
func followRequirements(files projectFiles) (more []string, known bool) {
	found := []string{"requirements.txt"}
	for next := 0; next < len(found); next++ {
		content, err := os.ReadFile(filepath.Join(files.main, found[next]))
		if err != nil {
			return nil, false
		}
		joined := strings.NewReplacer("\\\r\n", "", "\\\n", "", "\uFEFF", "").Replace(string(content))
		for line := range strings.Lines(joined) {
			line = strings.TrimSpace(pipComment().ReplaceAllString(line, ""))
			reference := pipReference().FindStringSubmatch(line)
			if reference == nil && pipLocal().MatchString(line) {
				return nil, false
			}
			if reference == nil || strings.HasPrefix(reference[1], "http:") || strings.HasPrefix(reference[1], "https:") {
				continue
			}
			file := path.Join(path.Dir(found[next]), reference[1])
			if path.IsAbs(reference[1]) || !filepath.IsLocal(file) || strings.ContainsAny(file, `*?[\!`) {
				return nil, false // No input could name it.
			}
			if !slices.Contains(found, file) {
				found = append(found, file)
			}
		}
	}
	return found[1:], true
}
