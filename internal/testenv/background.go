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
	for _, process := range Must(usage.Scan(context.Background())) {
		if process.Tag.Session != proc.SharedSession {
			continue
		}
		argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", process.ID.PID))
		if strings.Contains(string(argv), w.Dir+"/") {
			Eventually(w.T, "the background work ends", func() bool { return !process.ID.Alive() })
		}
	}
}
