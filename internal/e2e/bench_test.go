//go:build e2e

package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
)

// These measure a state and not a loop: run them with -benchtime 1x.

func realWorld(b *testing.B) *world {
	w := newWorld(b)
	w.useRealServers()
	w.useGateway(`"scopes": {"context7": "shared", "filesystem": "workspace"}`)
	b.ReportMetric(0, "ns/op")
	return w
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func BenchmarkRoles(b *testing.B) {
	for _, role := range []string{"", "polecat", "polecat:test", "witness", "worker"} {
		b.Run(cmp.Or(role, "no policy"), func(b *testing.B) {
			a, schemas := realWorld(b).fleet(false).agent(role), 0
			for _, client := range a.clients {
				schemas += len(jsonc.Marshal(Must(client.ListTools(b.Context(), nil)).Tools))
			}
			processes, memory := a.cost()
			b.ReportMetric(processes, "processes")
			b.ReportMetric(memory, "MiB")
			b.ReportMetric(float64(schemas), "schema-bytes")
		})
	}
}

func BenchmarkTwentyAgents(b *testing.B) {
	var directMemory, directWait float64
	for _, way := range []string{"direct", "gateway"} {
		b.Run(way, func(b *testing.B) {
			f := realWorld(b).fleet(way == "gateway")
			var agents []*agent
			var waits []time.Duration
			for range 20 { // the first builds the gateway's catalogue
				a := f.launch("")
				began := time.Now()
				agents, waits = append(agents, a.connect()), append(waits, time.Since(began))
			}
			processes, memory := f.cost()
			wait := milliseconds(median(waits[1:]))
			b.ReportMetric(processes, "idle-processes")
			b.ReportMetric(memory, "idle-MiB")
			b.ReportMetric(milliseconds(waits[0]), "first-list-ms")
			b.ReportMetric(wait, "list-ms")
			if way == "direct" {
				directMemory, directWait = memory, wait
			} else {
				b.ReportMetric(directMemory/memory, "x-less-memory")
				b.ReportMetric(directWait/wait, "x-faster-list")
			}
			for _, a := range agents {
				Contains(b, a.clients["filesystem"].Text("list_directory", `{"path":"."}`), "README.md")
			}
			processes, memory = f.cost()
			b.ReportMetric(processes, "busy-processes")
			b.ReportMetric(memory, "busy-MiB")
		})
	}
}

func BenchmarkIdleFleetOf267(b *testing.B) {
	f := realWorld(b).fleet(true)
	for range 267 {
		f.agent("")
	}
	processes, memory := f.cost()
	b.ReportMetric(processes, "processes")
	b.ReportMetric(memory, "MiB")
}

// BenchmarkCall sends the same bytes to the real filesystem server both ways, in
// turn, with no SDK on the client's side.
func BenchmarkCall(b *testing.B) {
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_allowed_directories","arguments":{}}}`
	w := realWorld(b)
	entry := w.fleet(true).launch("witness").servers[0]
	cmd := w.Command(w.root, npmBin(b, "mcp-server-filesystem"), ".")
	in, out := Must(cmd.StdinPipe()), bufio.NewReader(Must(cmd.StdoutPipe()))
	Check(b, cmd.Start())
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	web := &ownConnections{authorization: entry.Headers["Authorization"]}
	ways := []func() string{
		func() string { fmt.Fprintln(in, request); return Must(out.ReadString('\n')) },
		func() string {
			response, err := web.RoundTrip(Must(http.NewRequest(http.MethodPost, entry.URL, strings.NewReader(request))))
			Check(b, err)
			defer response.Body.Close()
			return string(Must(io.ReadAll(response.Body)))
		},
	}
	var times [2][]time.Duration
	for range 5000 {
		for i, way := range ways {
			began := time.Now()
			answer := way()
			times[i] = append(times[i], time.Since(began))
			Contains(b, answer, "Allowed directories")
		}
	}
	b.ReportMetric(milliseconds(median(times[0])), "direct-ms")
	b.ReportMetric(milliseconds(median(times[1])-median(times[0])), "added-ms")
}
