// Package pause waits in a way that can be cancelled.
package pause

import (
	"context"
	"time"
)

// For waits for d, or returns ctx's error as soon as it has one.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
