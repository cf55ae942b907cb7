// Package bench measures the coppice command against plain git, in turn and in
// one run. Each benchmark takes its own number of samples:
//
//	go test ./internal/bench -bench . -benchtime 1x -timeout 30m
package bench
