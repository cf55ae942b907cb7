// Calls each tool with the official client, which checks every result against
// the tool's output schema.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "six-tools", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp", "start"], env: process.env }));
console.log((await client.listTools()).tools.length, "tools");
const branch = "feature/from-typescript";
for (const [name, args] of [
  ["worktree_status", {}],
  ["worktree_create", { branch }],
  ["worktree_create", { branch }],
  ["worktree_list", {}],
  ["worktree_switch", { branch }],
  ["worktree_remove", { identifier: branch }],
  ["worktree_setup", {}],
]) {
  const result = await client.callTool({ name, arguments: args });
  console.log(name, result.structuredContent.success);
}
await client.close();
