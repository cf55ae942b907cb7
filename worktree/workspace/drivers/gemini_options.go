package drivers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
)

// geminiFirstArg starts the driver's arguments. Any before it are the project's own command.
const geminiFirstArg = "--skip-trust"

// geminiConversationFlags each choose a conversation, and the client takes only one.
var geminiConversationFlags = []string{"--resume", "-r", "--session-id", "--session-file"}

// Supports implements [Supporter]. A headless client never asks: it is not offered
// the tools that would need an answer.
func (Gemini) Supports(Request) Support { return Support{Model: true, Instructions: true} }

func (Gemini) addOptions(d *draft) {
	if d.Model != "" {
		d.Args = withoutFlags(d.Args, "--model", "-m")
		d.addArgs("--model=" + d.Model)
	}
	if d.Resume != "" {
		d.Args = withoutFlags(d.Args, geminiConversationFlags...)
		d.addArgs(resumeFlag + d.Resume)
	}
	callerChoseOutput := hasFlag(d.Args, "-p", "--prompt", "-o", "--output-format")
	if d.Signal != nil && d.Headless && !callerChoseOutput {
		d.addArgs(streamFlag)
	}
}

// withoutFlags takes out flags that have a value.
func withoutFlags(args []string, flags ...string) []string {
	for _, flag := range flags {
		_, args = takeFlag(args, flag)
	}
	return args
}

// addInstructions puts them in a context file of their own, since the client has no
// flag for them. The user's context files are still read.
func (s geminiSources) addInstructions(d *draft, configDir string) (settings jsonc.Additions, err error) {
	const setting, file = "context.fileName", "coppice-instructions.md"
	if d.Instructions == "" {
		return nil, nil
	}
	if s.system.Get(setting).Exists() {
		return nil, fault.Errorf(ErrUnsupported, "%s sets %s, so Gemini CLI would not read added instructions", s.systemFile, setting)
	}
	var names []string
	for _, name := range s.setting(setting).Array() {
		names = append(names, name.Str)
	}
	if len(names) == 0 {
		names = []string{"GEMINI.md"}
	}
	jsonc.Set(&settings, append(names, file), "context", "fileName")
	return settings, state.WriteFile(filepath.Join(configDir, file), []byte(withoutImports(d.Instructions)))
}

// withoutImports keeps the client from replacing each @name with the file of that
// name. It does not do so inside a fence.
func withoutImports(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "\n" + text + "\n" + fence + "\n"
}

// geminiChatHomes returns the folders that may hold a request's conversations. The
// first is the user's own. The second serves a user who has none yet.
func geminiChatHomes(request Request) []string {
	homes := []string{filepath.Join(filepath.Dir(mcpcfg.Gemini().UserFiles(request.Env)[0]), "tmp")}
	if request.KeepDir != "" {
		homes = append(homes, filepath.Join(request.KeepDir, "gemini-chats"))
	}
	return homes
}

// keepChats has the client write its conversations outside the private home, which
// goes when the agent ends.
func (Gemini) keepChats(d *draft, configDir string) error {
	homes := geminiChatHomes(d.Request)
	chosen := slices.IndexFunc(homes, func(home string) bool { return geminiCanResume(home, d.Dir, d.Resume) })
	if chosen < 0 && !state.Exists(homes[0]) && d.Signal != nil {
		chosen = len(homes) - 1
	}
	if chosen <= 0 {
		return nil // The user's folder is linked already.
	}
	if err := os.MkdirAll(homes[chosen], 0o700); err != nil {
		return err
	}
	link := filepath.Join(configDir, "tmp")
	_ = os.Remove(link) // If it is still there, the next call fails.
	return os.Symlink(homes[chosen], link)
}

// CanResume implements [Resumer].
func (Gemini) CanResume(request Request) bool {
	return slices.ContainsFunc(geminiChatHomes(request), func(home string) bool {
		return geminiCanResume(home, request.Dir, request.Resume)
	})
}

func geminiCanResume(home, dir, conversation string) bool {
	return slices.ContainsFunc(findGeminiChats(home, dir, conversation), geminiChatHasReply)
}

// geminiChatHasReply reports whether a reply of the model's still stands. The client
// takes back a turn that fails or is interrupted, and cannot resume what is then empty.
func geminiChatHasReply(path string) bool {
	var standing []string
	isReply := map[string]bool{}
	chat := recordFile{path: path}
	chat.readNew(func(line gjson.Result) {
		if first := line.Get("$rewindTo"); first.Exists() {
			standing = standing[:max(slices.Index(standing, first.Str), 0)]
		}
		removed := jsonc.Strings(line.Get("$patch.removeIds"))
		standing = slices.DeleteFunc(standing, func(id string) bool { return slices.Contains(removed, id) })

		id := line.Get("id").Str
		if id != "" && !slices.Contains(standing, id) {
			standing = append(standing, id)
			isReply[id] = line.Get("type").Str == "gemini"
		}
	})
	return slices.ContainsFunc(standing, func(id string) bool { return isReply[id] })
}

// findGeminiChats returns the files of a conversation that was held in dir. The
// client looks in no other directory's folder.
func findGeminiChats(home, dir, conversation string) (paths []string) {
	if conversation == "" {
		return nil
	}
	const idInName = 8
	ending := "-" + conversation[:min(len(conversation), idInName)] + ".jsonl"
	resolved, _ := filepath.EvalSymlinks(dir)
	for _, project := range entryPaths(home) {
		marker, _ := os.ReadFile(filepath.Join(project, ".project_root")) // One without it is nobody's.
		root := strings.TrimSpace(string(marker))
		if root == "" || root != dir && root != resolved {
			continue
		}
		for _, path := range entryPaths(filepath.Join(project, "chats")) {
			if strings.HasSuffix(path, ending) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
