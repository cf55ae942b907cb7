package drivers

import (
	"strings"

	"github.com/coppice/coppice/internal/lazy"
)

// codexTitleItems make a title such as "⠋ Working | 01a2bfab-15fe-7f12-bd29-f659b... | app".
var codexTitleItems = []string{"activity", "run-state", "thread-id", "project-name"}

var codexTitlePattern = lazy.Regexp(`^(?:\[ . \] |\S )?(Starting|Ready|Working|Thinking|Waiting|Action Required) \| ([0-9a-f]{8}-[0-9a-f-]{15,})`)

// codexTitle is what the terminal's title says. The zero value is one that says nothing.
type codexTitle struct {
	state string
	// thread is the start of the id of the thread that is shown.
	thread string
}

func parseCodexTitle(title string) codexTitle {
	parts := codexTitlePattern().FindStringSubmatch(title)
	if parts == nil {
		return codexTitle{}
	}
	return codexTitle{state: parts[1], thread: parts[2]}
}

func (t codexTitle) asks() bool    { return t.state == "Action Required" }
func (t codexTitle) isReady() bool { return t.state == "Ready" }

// works includes "Waiting", which is a wait for a command.
func (t codexTitle) works() bool {
	return t.state == "Working" || t.state == "Thinking" || t.state == "Waiting"
}

// codexBoxHint is what the input box shows while it is empty.
const codexBoxHint = "Ask Codex to do anything"

// codexBoxPattern finds the input box, which lies between two rules near the bottom.
var codexBoxPattern = lazy.Regexp(`(?m)^─{4,}.*\n[›»](.*(?:\n[^─\n].*|\n)*?)\n─{4,}.*(?:\n.*){0,3}\s*\z`)

// codexBox returns the text in the input box, if the screen shows that.
func codexBox(screen string) (text string, found bool) {
	box := codexBoxPattern().FindStringSubmatch(screen)
	if box == nil {
		return "", false
	}
	return strings.TrimSpace(box[1]), true
}

// codexDialogFooter is the last line of a dialog, which names its keys.
var codexDialogFooter = lazy.Regexp(`(?i)\b(enter|esc) (to )?(confirm|continue|select|submit|cancel|back|skip|dismiss)\b.*\s*\z`)

// codexDialog returns the words of the dialog that the screen shows, or "".
func codexDialog(screen string) string {
	if _, hasBox := codexBox(screen); hasBox || !codexDialogFooter().MatchString(screen) {
		return ""
	}
	if earlier := codexConversationLine().FindAllStringIndex(screen, -1); earlier != nil {
		screen = screen[earlier[len(earlier)-1][1]:]
	}
	return dialogText(screen)
}

// codexConversationLine is a prompt or a reply, above a dialog. A dialog's cursor
// looks like a prompt's mark, but stands before a number.
var codexConversationLine = lazy.Regexp(`(?m)^(› \D|[•■✔✗] |[ ▸] Worked for ).*$`)

// codexApproval is a dialog about a tool call, as far as the screen shows it.
type codexApproval struct {
	// tool is the name that the hook has for it.
	tool string
	// command has no white space, since the screen wraps it. isCut means that its end is not shown.
	command string
	isCut   bool
	// allowKey allows the call once.
	allowKey string
}

// Each of these runs from the first heading on the screen to its last line. So a
// command, or the agent's words, cannot pass for another call's dialog.
var (
	codexCommandDialog = lazy.Regexp(`(?ms)^  Would you like to run the following command\?$.*?^  \$ (.*)^[› ] 1\. Yes, proceed \(y\)$.*esc to cancel[^\n]*\s*\z`)
	codexPatchDialog   = lazy.Regexp(`(?ms)^  Would you like to make the following edits\?$.*^[› ] 1\. Yes, proceed \(y\)$.*esc to cancel[^\n]*\s*\z`)
	codexMCPDialog     = lazy.Regexp(`(?ms)^  Allow the (\S+) MCP server to run tool "([^"\n]+)"\?$.*^  [› ] 1\. Allow  .*esc to cancel[^\n]*\s*\z`)
	codexCutMark       = lazy.Regexp(`(?m)^ *\[… \d+ lines\].*\s*\z`)
)

// codexApprovals returns each way to read the screen as a dialog about a call.
func codexApprovals(screen string) (readings []codexApproval) {
	if parts := codexCommandDialog().FindStringSubmatch(screen); parts != nil {
		command := codexCutMark().ReplaceAllString(parts[1], "")
		readings = append(readings, codexApproval{tool: "Bash", command: withoutSpace(command), isCut: command != parts[1], allowKey: "y"})
	}
	if codexPatchDialog().MatchString(screen) {
		readings = append(readings, codexApproval{tool: "apply_patch", allowKey: "y"})
	}
	if parts := codexMCPDialog().FindStringSubmatch(screen); parts != nil {
		readings = append(readings, codexApproval{tool: "mcp__" + parts[1] + "__" + parts[2], allowKey: "1"})
	}
	return readings
}

// notInToolName is what Codex replaces in the names of servers and their tools.
var notInToolName = lazy.Regexp(`\W`)

// couldBeAbout reports whether the dialog fits a question.
func (a codexApproval) couldBeAbout(question Question) bool {
	if notInToolName().ReplaceAllString(a.tool, "_") != notInToolName().ReplaceAllString(question.Tool, "_") {
		return false
	}
	if a.tool != "Bash" {
		return true
	}
	command := withoutSpace(question.Text)
	return command == a.command || a.isCut && strings.HasPrefix(command, a.command)
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }
