// Runs inside the harness and controls its agents. Reads one JSON command per line from driver.py.

import { createConnection } from 'node:net'
import { createInterface } from 'node:readline'
import { makeAgentOptions, runTurn } from '../../client/cachesafectl/harnesses/dsh/driver.mjs'

export const name = 'cachesafe-test-driver'

export function apply(ctx, { socket }) {
  // Not awaited: the loader is waiting for this plugin.
  serveCommands(ctx, socket).catch((error) => {
    console.error(error)
    process.exit(1)
  })
}

async function serveCommands(ctx, socketPath) {
  await ctx.get('loader').await()
  const channel = createConnection(socketPath)
  const handlers = {
    openSession: (params) => openSession(ctx, params),
    runTurn: ({ session, text }) => runTurn(ctx, session, text),
    callExport: async ({ module, name, input }) => (await import(module))[name](ctx, input),
  }
  for await (const line of createInterface({ input: channel })) {
    const { command, ...params } = JSON.parse(line)
    const response = await handlers[command](params).then(
      (result) => ({ result }),
      (error) => ({ error: String(error?.stack ?? error) }),
    )
    channel.write(`${JSON.stringify(response)}\n`)
  }
}

async function openSession(ctx, { session, provider, model, preset, resume, parent }) {
  const [agents, options] = [ctx.get('agents'), makeAgentOptions(ctx, model, preset)]
  options.agentOptions.provider = provider
  const meta = { cwd: process.cwd() }
  if (resume) {
    await agents.resume({ ...options, resumeSessionId: session })
  } else if (parent) {
    const seed = agents.get(parent).session.snapshotEvents()
    const inherited = {
      seed,
      inheritedEventCount: seed.length,
      meta: { ...meta, parentSession: parent, isSeeded: true },
    }
    await agents.create({ ...options, sessionId: session, ...inherited })
  } else {
    await agents.create({ ...options, sessionId: session, meta })
  }
}
