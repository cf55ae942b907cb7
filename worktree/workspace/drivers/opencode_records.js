// How Coppice's plugins for opencode reach the agent's keeper. Records go in a
// file, which keeps their order, holds up no tool call, and survives a sudden exit.
import { spawn } from "node:child_process"
import { appendFileSync, readFileSync } from "node:fs"

export const settings = JSON.parse(readFileSync(new URL("watch.json", import.meta.url), "utf8"))

// signal gives a payload to the keeper. It resolves to the reply, or to null if the
// command did not run to its end.
export function signal(payload) {
  return new Promise((resolve) => {
    const child = spawn(settings.signal[0], settings.signal.slice(1), { stdio: ["pipe", "pipe", "ignore"] })
    const chunks = []
    child.stdout.on("data", (chunk) => chunks.push(chunk))
    child.on("close", (code) => resolve(code === 0 ? Buffer.concat(chunks).toString() : null))
    child.on("error", () => resolve(null))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify({ pid: process.pid, ...payload }))
  }).catch(() => null)
}

// wakeDelay gathers a burst of records into one signal, in milliseconds.
const wakeDelay = 50
let wakeIsDue = false
// These come during a turn, when the keeper looks by itself. To start a process for
// them would slow each tool call.
const wakesNobody = new Set(["call", "part", "message.updated", "session.updated"])

// record never throws, since the agent must work on even if the disk is full.
export function record(type, fields) {
  try {
    appendFileSync(settings.records, JSON.stringify({ ...fields, type, pid: process.pid }) + "\n")
  } catch {
    return
  }
  if (wakeIsDue || wakesNobody.has(type)) return
  wakeIsDue = true
  setTimeout(() => {
    wakeIsDue = false
    signal({})
  }, wakeDelay)
}
