package doctor

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// listToolsOfCommand runs a stdio server for as long as it takes to list its tools.
func listToolsOfCommand(ctx context.Context, cmd *exec.Cmd) (toolList, error) {
	input, err := cmd.StdinPipe()
	if err != nil {
		return toolList{}, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return toolList{}, err
	}
	if err := cmd.Start(); err != nil {
		return toolList{}, err
	}
	defer awaitExit(cmd)
	messages, filtered := io.Pipe()
	go copyMessages(filtered, output)
	return listToolsOver(ctx, &mcp.IOTransport{Reader: messages, Writer: input})
}

// copyMessages leaves out banners and log lines, as clients and the gateway do.
func copyMessages(to *io.PipeWriter, from io.Reader) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, largestAnswer)
	for lines.Scan() {
		if !validJSON(lines.Bytes()).Get("jsonrpc").Exists() {
			continue
		}
		if _, err := io.WriteString(to, lines.Text()+"\n"); err != nil {
			return
		}
	}
	_ = to.CloseWithError(lines.Err()) // It never fails.
}

// awaitExit gives a server whose input is closed a moment to end by itself. A
// wrapper such as npx can leave children behind, so the whole group is killed.
func awaitExit(cmd *exec.Cmd) {
	killGroup := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	impatience := time.AfterFunc(exitGrace, killGroup)
	_ = cmd.Wait() // Only the list counts, and not how the server ends.
	impatience.Stop()
	killGroup()
}
