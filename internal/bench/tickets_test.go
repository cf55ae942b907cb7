package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
)

// BenchmarkIdleWork has `spawner work --watch` sit on a board with nothing to start.
// Half of the tickets are done, and the rest wait for one that a person has.
func BenchmarkIdleWork(b *testing.B) {
	const tickets, settling, window = 5000, 5 * time.Second, time.Minute
	r := smallRig(b)
	spawner := Build(b, Module+"/examples/spawner")
	held := r.Run(r.root, spawner, "ticket", "create", "Held")
	r.Run(r.root, spawner, "ticket", "move", held, "progress")
	done := r.Run(r.root, spawner, "ticket", "create", "Done")
	r.Run(r.root, spawner, "ticket", "move", done, "done")
	blocked := r.Run(r.root, spawner, "ticket", "create", "Blocked", "--after", held)
	dir := r.root + "/.git/coppice/tickets/"
	for i := range tickets {
		model := []string{done, blocked}[i%2]
		id := fmt.Sprintf("t%07d", i)
		r.Write(dir+id+".json", strings.ReplaceAll(r.Read(dir+model+".json"), model, id))
	}

	work := r.Command(r.root, spawner, "work", "--watch")
	Check(b, work.Start())
	pids := []int32{int32(work.Process.Pid)}
	time.Sleep(settling)
	before := cpuSeconds(pids)
	time.Sleep(window)
	b.ReportMetric(100*(cpuSeconds(pids)-before)/window.Seconds(), "%-of-a-core")
	Check(b, work.Process.Signal(os.Interrupt))
	_ = work.Wait() // An interrupt is how it ends.
}
