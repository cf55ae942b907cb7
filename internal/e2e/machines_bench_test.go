//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
)

const landsAll = `{"tickets": {"commit": true, "merge": "squash"}}`

// BenchmarkFleetTakeOver runs from the signal until the next agent has started.
func BenchmarkFleetTakeOver(b *testing.B) {
	const heartbeat = 10 * time.Second
	m := newMachines(b, landsAll)
	m.startHome("--watch", "--heartbeat", heartbeat.String())
	for title, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP, "stopped": syscall.SIGTERM} {
		lost := m.startWorker("one", 1)
		id := m.ticket(title)
		m.agentOn("one", title)
		next := m.startWorker("two", 1)
		Eventually(b, "both are there", func() bool { return strings.Contains(m.Run(m.root, m.program, "status"), "two") })
		began := time.Now()
		lost.signal(signal)
		m.agentOn("two", title)
		b.ReportMetric(float64(time.Since(began))/float64(heartbeat), title+"-heartbeats")
		m.letFinish(title)
		m.awaitStage(id, "done")
		lost.signal(syscall.SIGCONT)
		lost.end(syscall.SIGTERM)
		next.end(syscall.SIGTERM)
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkFleetThroughput gives each worker two agents, and each agent four tickets.
func BenchmarkFleetThroughput(b *testing.B) {
	const agents, rounds, nap = 2, 4, "10"
	var rates []float64
	for _, workers := range []int{1, 2, 4} {
		m := newMachines(b, landsAll)
		m.Env = m.Env.With("NAP=" + nap)
		count := workers * agents * rounds
		for i := range count {
			m.ticket(fmt.Sprint("naps", i))
		}
		daemons := []*daemon{m.temporal}
		for i := range workers {
			daemons = append(daemons, m.startWorker(fmt.Sprint("worker", i), agents))
		}
		Eventually(b, "all are there", func() bool { return strings.Count(m.Run(m.root, m.program, "status"), "worker") == workers })
		began := time.Now()
		home := m.startHome()
		<-home.ended
		rates = append(rates, float64(count)/time.Since(began).Minutes())
		Contains(b, m.Read(home.log), fmt.Sprint(count, " done."))
		b.ReportMetric(rates[len(rates)-1], fmt.Sprint("tickets/min-", workers))
		cpu := home.ProcessState.UserTime() + home.ProcessState.SystemTime()
		b.ReportMetric(float64(cpu.Milliseconds())/float64(count), fmt.Sprint("home-cpu-ms/ticket-", workers))
		for _, d := range slices.Backward(daemons) {
			d.end(syscall.SIGTERM)
		}
	}
	b.ReportMetric(rates[len(rates)-1]/rates[0], "x-for-four")
	b.ReportMetric(0, "ns/op")
}
