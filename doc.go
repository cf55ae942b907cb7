// Package coppice is an SDK for orchestrators of coding agents. It gives each
// agent a git worktree of its own and exactly the MCP servers that its role
// allows, runs the project's hooks around the work, and loses nothing when the
// agent is gone.
//
// This package holds no code. Most programs start with
// [github.com/coppice/coppice/worktree/workspace], as the example does.
// The packages that it joins also work alone:
//
//   - worktree: create, merge, remove and restore checkouts
//   - mcpcfg: find, merge and write MCP config for the common clients
//   - roles: decide who may use which server, and enforce it in roles/gate
//   - hooks: run commands whose templates treat values as data
//
// Under server are an MCP tool server and what builds on it:
//
//   - server/worktreetools: worktrees as MCP tools
//   - server/sessions: agents in tmux or in the background
//   - server/tickets: a board, from ticket to approved work
//   - server/gateway: servers that start at their first call, and live grants
//   - server/doctor: why an agent has or lacks a tool
package coppice
