// Package mcpcfg finds, merges and writes the MCP servers that coding agents
// use, in the config formats of the common clients.
//
//	found, err := mcpcfg.Discover(ctx, worktreeDir, nil)
//	servers, clashes := mcpcfg.Merge(found.Servers, nil)
//	config, losses, err := mcpcfg.Codex().Render(servers)
//
// [ReadFile] accepts files as people write them. What is written is always in
// the strict form that the client accepts, and whatever the client cannot
// express is reported as a [Loss]. References such as ${TOKEN} are translated
// and never expanded, and [Server.Masked] hides secrets for printing.
package mcpcfg
