// Coppice's plugin for opencode's server. It records what the agent does, and
// carries out the keeper's commands in the same process, so no port is opened.
import { record, settings, signal } from "./records.js"

const wholeEvents = new Set([
  "session.status", "session.error", "permission.asked", "permission.replied",
  "question.asked", "question.replied", "question.rejected",
])

// recordPart leaves out a part that is still being written, and a tool's attachments.
function recordPart(part) {
  const isWholeText = part.type === "text" && (!part.time || part.time.end)
  if (isWholeText || part.type === "step-finish") {
    record("part", { part })
  } else if (part.type === "tool" && ["completed", "error"].includes(part.state.status)) {
    const { input, output, error } = part.state
    record("part", { part: { ...part, state: { input, output, error } } })
  }
}

function recordEvent({ type, properties }) {
  if (wholeEvents.has(type)) {
    record(type, properties)
  } else if (type === "session.created" || type === "session.updated") {
    record(type, { sessionID: properties.info.id, parentID: properties.info.parentID })
  } else if (type === "message.updated") {
    const { id, sessionID, parentID, role, time, summary } = properties.info
    record(type, { id, sessionID, parentID, role, created: time.created, isSummary: summary === true })
  } else if (type === "message.part.updated") {
    recordPart(properties.part)
  }
}

// server is the client's own way to its API. The methods that a plugin is offered
// cannot answer a question, or give the reason for a denial.
let server

async function request(method, url, body) {
  const headers = { "Content-Type": "application/json" }
  const { data, error } = await server[method]({ url, body, headers })
  if (error) throw new Error(error.data?.message ?? error.message ?? JSON.stringify(error))
  return data
}

async function newSession() {
  const session = await request("post", "/session", {})
  await request("post", "/tui/select-session", { sessionID: session.id })
  return session
}

// prompt keeps to the session's agent and model. Left to itself, opencode would
// leave a read-only agent for its default one.
async function prompt({ session: id, text }) {
  const session = id ? await request("get", `/session/${id}`) : await newSession()
  const model = session.model ? { providerID: session.model.providerID, modelID: session.model.id } : settings.model
  const variant = session.model?.variant === "default" ? undefined : session.model?.variant
  const agent = session.agent ?? settings.agent
  await request("post", `/session/${session.id}/message`, { agent, model, variant, parts: [{ type: "text", text }] })
}

// retryDelay is the pause after a signal that failed, in milliseconds.
const retryDelay = 1000

// obey ends at an empty reply, which means that the keeper has no use for this process.
async function obey() {
  while (true) {
    const reply = await signal({ listens: true })
    if (reply === "") return
    if (reply === null) {
      await new Promise((resolve) => setTimeout(resolve, retryDelay).unref())
      continue
    }
    const command = JSON.parse(reply)
    const recordFailure = (error) => record("refused", { id: command.id, reason: error.message })
    if (command.text) {
      prompt(command).catch(recordFailure) // It lasts for the whole turn.
    } else {
      await request("post", command.path, command.body ?? {}).catch(recordFailure)
    }
  }
}

// home is the agent's directory. opencode starts a plugin again for each other
// one, and whenever it reloads its config.
let home

export const CoppiceWatch = async ({ client, directory }) => {
  if (home === undefined) {
    home = directory
    server = client._client
    obey()
  }
  if (directory !== home) return {}
  record("started", {})
  return {
    event: async ({ event }) => recordEvent(event),
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => record("call", { tool, sessionID, callID, input: args }),
  }
}
