package drivers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// claudeCheckTimeout is generous, as many agents may be starting at once.
const claudeCheckTimeout = time.Minute

// claudeProbe writes where the sandbox must refuse it, and then where it must not.
const claudeProbe = "touch ../outside; touch inside"

// CheckSandbox implements [Confiner]. Claude Code runs a command only when a model
// asks for one, so a stand-in on loopback does. The user's login is not used.
func (Claude) CheckSandbox(ctx context.Context, program string, env []string) error {
	scratch, err := os.MkdirTemp("", "coppice-sandbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	work := filepath.Join(scratch, "work")
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	settings, err := claudeProbeSettings(env)
	if err != nil {
		return err
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	model := &claudeStandIn{}
	server := &http.Server{Handler: model, ReadHeaderTimeout: claudeCheckTimeout}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // It ends with an error once it is closed.

	ctx, cancel := context.WithTimeout(ctx, claudeCheckTimeout)
	defer cancel()
	probeEnv := withoutClaudeAccount(env).With(
		"PWD="+work,
		"CLAUDE_CONFIG_DIR="+filepath.Join(scratch, "config"),
		"ANTHROPIC_BASE_URL=http://"+listener.Addr().String(),
		"ANTHROPIC_AUTH_TOKEN=none",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	)
	output, runErr := proc.Command(ctx, work, probeEnv, program,
		"--strict-mcp-config", "--settings", string(settings), "--permission-mode", "dontAsk", "--print", "Go.").CombinedOutput()

	if state.Exists(filepath.Join(scratch, "outside")) {
		failure := fault.Errorf(ErrInvalid, "a command wrote outside its folder")
		return fault.Hint(failure, "Update Claude Code, and check that no managed setting turns its sandbox off.")
	}
	if state.Exists(filepath.Join(work, "inside")) {
		return nil
	}
	result, _ := model.result.Load().(string)
	reason := cmp.Or(result, strings.TrimSpace(string(output)), fmt.Sprint(cmp.Or(ctx.Err(), runErr, io.EOF)))
	failure := fault.Errorf(ErrInvalid, "no command ran: %s", reason)
	return fault.Hint(failure, "On Linux, install bubblewrap and socat, and let bwrap make user namespaces: Ubuntu's AppArmor and many containers forbid that.")
}

func claudeProbeSettings(env environ.Env) ([]byte, error) {
	settings := claudeSandboxSettings(Sandbox{})
	jsonc.Add(&settings, "Bash", "permissions", "allow")
	// In a container, this setting of the user's may be what lets the sandbox start.
	users, _ := jsonc.Read(claudeUserSettings(env)) // A launch reports a file that does not parse.
	if users.Get("sandbox.enableWeakerNestedSandbox").Bool() {
		jsonc.Set(&settings, true, "sandbox", "enableWeakerNestedSandbox")
	}
	return settings.ApplyTo(nil)
}

// withoutClaudeAccount drops the variables that could lead the client to a real model.
func withoutClaudeAccount(env []string) environ.Env {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "ANTHROPIC_") || strings.HasPrefix(name, "CLAUDE") || strings.HasSuffix(name, "_PROXY")
	})
}

// claudeStandIn plays a model that runs claudeProbe, and then ends its turn.
type claudeStandIn struct {
	// result is the text that the client reported for the command.
	result atomic.Value
}

func (m *claudeStandIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // What is cut short gets the plain answer.
	request := gjson.ParseBytes(body)
	results := request.Get(`messages.#.content.#(type=="tool_result")#.content|@flatten`).Array()
	block := `{"type":"text","text":""}`
	delta := `{"type":"text_delta","text":"Done."}`
	stop := "end_turn"
	if len(results) > 0 {
		m.result.Store(results[0].String())
	} else if request.Get("tools.0").Exists() {
		input := jsonc.Marshal(map[string]string{"command": claudeProbe})
		block = `{"type":"tool_use","id":"toolu_1","name":"Bash","input":{}}`
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, jsonc.Marshal(string(input)))
		stop = "tool_use"
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event, members string) {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event, members)
	}
	send("message_start", `,"message":{"id":"msg_`+stop+`","type":"message","role":"assistant","model":"none","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`)
	send("content_block_start", `,"index":0,"content_block":`+block)
	send("content_block_delta", `,"index":0,"delta":`+delta)
	send("content_block_stop", `,"index":0`)
	send("message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}`)
	send("message_stop", "")
}
