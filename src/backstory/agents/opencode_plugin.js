// Written by `backstory init`, and removed by `backstory uninstall`.
import { execFile, spawnSync } from "node:child_process"

const PROGRAM = "backstory-hook"
const TIMEOUT = 5000

export const Backstory = async ({ directory }) => {
  const started = new Set()
  const compacted = new Set()
  const input = (session, facts) => JSON.stringify({ session_id: session, cwd: directory, ...facts })

  const ask = (moment, session, facts) =>
    new Promise((resolve) => {
      const child = execFile(PROGRAM, ["opencode", moment], { timeout: TIMEOUT }, (_, out) =>
        resolve(out),
      )
      child.stdin.on("error", () => {})
      child.stdin.end(input(session, facts))
    })
      .then((out) => JSON.parse(out).additionalContext)
      .catch(() => "")

  // OpenCode may exit without waiting for a promise.
  const tell = (moment, session) => {
    try {
      spawnSync(PROGRAM, ["opencode", moment], { input: input(session), timeout: TIMEOUT })
    } catch {}
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const texts = []
      if (!started.has(sessionID)) {
        started.add(sessionID)
        const source = compacted.delete(sessionID) ? "compact" : "startup"
        texts.push(await ask("session-start", sessionID, { source }))
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      texts.push(await ask("prompt", sessionID, { prompt: typed.map((p) => p.text).join("\n") }))
      const text = texts.filter(Boolean).join("\n")
      if (text && parts.length) {
        const id = `${parts.at(-1).id}b`
        parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
      }
    },
    "tool.execute.after": async ({ tool, sessionID, args }, output) => {
      const text = tool === "read" && (await ask("read", sessionID, { tool_input: args }))
      if (text) output.output += `\n${text}`
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.idle") tell("agent-complete", properties.sessionID)
      if (type === "session.compacted") {
        started.delete(properties.sessionID)
        compacted.add(properties.sessionID)
      }
    },
    dispose: async () => {
      for (const session of [...started].slice(-1)) tell("session-end", session)
    },
  }
}
