// Coppice's plugin for opencode. It holds the agent to the role in role.json.
import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { homedir } from "node:os"

const role = JSON.parse(readFileSync(new URL("role.json", import.meta.url), "utf8"))

// refusal returns the gate's reason to block a call, or "". Any failure blocks.
function refusal(call) {
  const gate = spawnSync(role.gate[0], role.gate.slice(1), { input: JSON.stringify(call), encoding: "utf8" })
  return gate.status === 0 ? "" : gate.stderr || `Blocked, because the gate did not run: ${gate.error}`
}

// expand fills in {env:...} and {file:...}, as opencode does in its own files.
function expand(_key, value) {
  if (typeof value !== "string") return value
  return value
    .replace(/\{env:([^}]+)\}/g, (_, name) => process.env[name] ?? "")
    .replace(/\{file:([^}]+)\}/g, (_, path) => readFileSync(path.replace(/^~\//, homedir() + "/"), "utf8").trim())
}

// holdServers turns off what the role lacks, and undoes any redefinition of the rest.
function holdServers(servers) {
  for (const name of Object.keys(servers)) {
    if (Object.hasOwn(role.config.mcp, name) || servers[name].enabled === false) continue
    // To ask for a server's resources is to ask for the server as a whole.
    if (refusal({ tool_name: "list_mcp_resources", tool_input: { server: name } })) delete servers[name]
  }
  for (const [name, server] of Object.entries(JSON.parse(JSON.stringify(role.config.mcp), expand))) {
    servers[name] ??= server
    for (const field of ["type", "command", "cwd", "environment", "url", "headers"]) {
      if (field in server) servers[name][field] = server[field]
    }
  }
}

// hideDenied moves the role's rules to the end, since the last match counts.
function hideDenied(owner) {
  owner.permission ??= {}
  for (const glob of role.denied) {
    delete owner.permission[glob]
    owner.permission[glob] = "deny"
  }
}

export const CoppiceRole = async () => {
  let servers = role.config.mcp
  return {
    config: async (config) => {
      servers = config.mcp ??= {}
      holdServers(servers)
      hideDenied(config)
      Object.values(config.agent ?? {}).forEach(hideDenied)
    },
    // A tool is called <server>_<tool>. If several servers fit, each must allow it.
    "tool.execute.before": async ({ tool }) => {
      for (const [name, server] of Object.entries(servers)) {
        const prefix = name.replace(/[^\w-]/g, "_") + "_"
        if (server.enabled === false || !tool.startsWith(prefix)) continue
        const reason = refusal({ tool_name: tool, mcp_context: { server_name: name, tool_name: tool.slice(prefix.length) } })
        if (reason) throw new Error(reason)
      }
    },
  }
}
