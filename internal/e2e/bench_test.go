//go:build e2e

package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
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
	w := realWorld(b)
	f := w.fleet(true)
	for range 267 {
		f.agent("")
	}
	processes, memory := f.cost()
	b.ReportMetric(processes, "processes")
	b.ReportMetric(memory, "MiB")
	// No machine that runs this could hold the whole fleet directly.
	_, memory = w.fleet(false).agent("").cost()
	b.ReportMetric(memory, "one-direct-agent-MiB")
}

// bothWays returns two functions that each send a request and return its answer,
// with no SDK on the client's side. The first goes directly to a process of cmd.
func bothWays(b *testing.B, cmd *exec.Cmd, entry mcpcfg.Server) [2]func(request string) string {
	in := Must(cmd.StdinPipe())
	out := bufio.NewReader(Must(cmd.StdoutPipe()))
	Check(b, cmd.Start())
	b.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	web := &ownConnections{authorization: entry.Headers["Authorization"]}
	direct := func(request string) string {
		fmt.Fprintln(in, request)
		return Must(out.ReadString('\n'))
	}
	throughGateway := func(request string) string {
		response, err := web.RoundTrip(Must(http.NewRequest(http.MethodPost, entry.URL, strings.NewReader(request))))
		Check(b, err)
		defer response.Body.Close()
		return string(Must(io.ReadAll(response.Body)))
	}
	return [2]func(string) string{direct, throughGateway}
}

// overBareConnection reaches the gateway as plainly as the direct way reaches a
// server: one write, then one read. That leaves out what an HTTP client costs.
func overBareConnection(b *testing.B, entry mcpcfg.Server) func(request string) string {
	const post = "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s"
	address := Must(url.Parse(entry.URL))
	connection := Must(net.Dial("tcp", address.Host))
	b.Cleanup(func() { _ = connection.Close() })
	responses := bufio.NewReader(connection)
	return func(request string) string {
		fmt.Fprintf(connection, post, address.Path, address.Host, entry.Headers["Authorization"], len(request), request)
		response, err := http.ReadResponse(responses, nil)
		Check(b, err)
		defer response.Body.Close()
		return string(Must(io.ReadAll(response.Body)))
	}
}

// BenchmarkLargeResult compares the CPU time for a result of 70 MiB with that for
// one of 7: the gateway's, and that of a client which reads the server directly.
func BenchmarkLargeResult(b *testing.B) {
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"big","arguments":{"bytes":%d}}}`
	w := newWorld(b)
	w.useGateway(`"minimal": []`)
	f := w.fleet(true)
	ways := bothWays(b, w.Command(w.root, w.probe, "direct"), f.launch("witness").servers[0])
	pids := [2]int{os.Getpid(), Must(f.daemon.Status(b.Context())).PID}
	b.ReportMetric(0, "ns/op")
	for i, way := range []string{"direct", "gateway"} {
		payer := Must(process.NewProcess(int32(pids[i])))
		cpuMilliseconds := func() float64 {
			times := Must(payer.Times())
			return 1000 * (times.User + times.System)
		}
		cost := func(mebibytes, rounds int) float64 {
			before := cpuMilliseconds()
			for range rounds {
				Equal(b, len(ways[i](fmt.Sprintf(request, mebibytes<<20)))>>20, mebibytes)
			}
			return (cpuMilliseconds() - before) / float64(rounds)
		}
		small := cost(7, 50)
		large := cost(70, 5)
		b.ReportMetric(small, way+"-7MiB-ms")
		b.ReportMetric(large, way+"-70MiB-ms")
		b.ReportMetric(large/small, way+"-x")
	}
}

// BenchmarkCall sends the same bytes to the real filesystem server both ways, in
// turn.
func BenchmarkCall(b *testing.B) {
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"list_allowed_directories","arguments":{}}}`
	w := realWorld(b)
	entry := w.fleet(true).launch("witness").servers[0]
	both := bothWays(b, w.Command(w.root, npmBin(b, "mcp-server-filesystem"), "."), entry)
	ways := append(both[:], overBareConnection(b, entry))
	var times [3][]time.Duration
	for range 5000 {
		for i, way := range ways {
			began := time.Now()
			answer := way(request)
			times[i] = append(times[i], time.Since(began))
			Contains(b, answer, "Allowed directories")
		}
	}
	b.ReportMetric(milliseconds(median(times[0])), "direct-ms")
	b.ReportMetric(milliseconds(median(times[1])-median(times[0])), "added-ms")
	b.ReportMetric(milliseconds(median(times[2])-median(times[0])), "added-bare-ms")
}
