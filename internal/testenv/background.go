package testenv

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/usage"
)

// AwaitBackgroundWork waits for the refills and sweeps that commands left running.
func (w *World) AwaitBackgroundWork() {
	for _, id := range Must(usage.Scan(context.Background())).Family(strings.TrimPrefix(proc.Shared, proc.SessionVariable+"=")) {
		if argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id.PID)); strings.Contains(string(argv), w.Dir+"/") {
			Eventually(w.T, "the background work ends", func() bool { return !id.Alive() })
		}
	}
}
