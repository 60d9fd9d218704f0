// A DSH plugin that runs one turn of one session, then terminates the process.

import { randomUUID } from 'node:crypto'

/** @typedef {{get: (name: string) => any}} Context */

export const name = 'cachesafe-demo-driver'

/**
 * @param {Context} ctx
 * @param {{session: string, model: string}} config
 */
export function apply(ctx, { session, model }) {
  const runSession = async () => {
    await ctx.get('loader').await()
    const options = { ...makeAgentOptions(ctx, model, 'standard'), meta: { cwd: process.cwd() } }
    await ctx.get('agents').create({ ...options, sessionId: session })
    const reason = await runTurn(ctx, session, 'Go on.')
    if (reason.kind !== 'completed') throw new Error(JSON.stringify(reason))
    process.kill(process.pid, 'SIGTERM')
  }
  // Not awaited: the loader is waiting for this plugin.
  runSession().catch((error) => {
    console.error(error)
    process.exit(1)
  })
}

/**
 * @param {Context} ctx
 * @param {string} model
 * @param {string} preset
 */
export function makeAgentOptions(ctx, model, preset) {
  return {
    agentOptions: { provider: 'deepseek-official', model },
    setup: async (/** @type {Context} */ agentCtx) =>
      void (await ctx.get('agentPresets')?.mount(agentCtx, preset)),
  }
}

/**
 * Send `text` as a user message to `session`, and wait for the agent and its subagents to finish.
 * @param {Context} ctx
 * @param {string} session
 * @param {string} text
 * @returns {Promise<{kind: string}>} the reason in the `turn/end` event
 */
export async function runTurn(ctx, session, text) {
  const agent = ctx.get('agents').get(session)
  agent.followup({
    id: randomUUID(),
    role: 'user',
    content: [{ type: 'text', text }],
    source: { kind: 'user' },
  })
  do await agent.whenIdle()
  while (await ctx.get('subagents')?.waitForChildren?.(agent))
  await ctx.get('sessions').flush(agent.session)
  return agent.session.snapshotEvents().findLast((/** @type {any} */ event) => event.type === 'turn/end').data
    .reason
}
