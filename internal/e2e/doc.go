// Package e2e tests Coppice against the real agent clients and MCP servers,
// with a scripted model on loopback. Its tests need the e2e build tag and the
// programs that .ci/tools installs.
package e2e
