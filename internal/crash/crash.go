//go:build !crashpoints

// Package crash marks the steps at which tests kill a real process. In an
// ordinary build it does nothing.
package crash

// Point marks a step.
func Point(string) {}
