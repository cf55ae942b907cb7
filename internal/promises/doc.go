// Package promises tests that what was released keeps working: the Go API, the
// commands, the MCP tools, the settings, and every stored format.
package promises
