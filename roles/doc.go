// Package roles decides which MCP servers and tools an agent may use.
//
//	policy, err := roles.Find(".", nil)
//	access := policy.For(roles.Agent{Role: "polecat:test"})
//	if d := access.Tool("playwright", "browser_run_code"); !d.Allowed {
//		fmt.Println(d.Reason)
//	}
//
// One [Access] drives the config that an agent starts with, the gate that
// checks each call, and the gateway. This is policy and not a sandbox: an agent
// with a shell can start any server itself.
package roles
