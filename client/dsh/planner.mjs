// Cuts results that are already in the log: asks the daemon which and how, then logs the replacements.

import { getEvent, getResultContent, getService, replaceResult } from './harness.mjs'
import { getHistory } from './history.mjs'
import { logMessage } from './shared/log.mjs'
import { describeCall, describeLargeResult } from './source.mjs'

/**
 * @import { Agent, Plugin } from './harness.mjs'
 * @import { Block } from './shared/wire.mjs'
 * @typedef {{agent: Agent, head: number, cuts: Map<number, Block[]>, deliveredSeqs: number[]}} Plan
 */

/**
 * @param {Plugin} plugin
 * @param {Agent} agent
 * @param {number[]} seqs of the candidate results
 * @param {{prompt_changing?: boolean, last_resort?: boolean}} flags for `should_prune`
 * @returns {Promise<Plan | undefined>} undefined if the daemon is unavailable
 */
export async function planCuts({ ctx, client }, agent, seqs, flags) {
  const { session } = agent
  const [recorder, serverInfo] = [client.getRecorder(session), await client.getServerInfo(flags.last_resort)]
  if (!serverInfo || !(await recorder.syncEvents())) return undefined
  /** @type {Plan} */
  const plan = { agent, head: session.seq - 1, cuts: new Map(), deliveredSeqs: [] }
  const { identity, writer } = recorder
  const question = { session: identity.session, home: identity.home, writer, head: plan.head, ...flags }
  for (const seq of seqs) {
    const { prune, state } = await client.stub.shouldPrune({ ...question, seq })
    if (state === 'delivered') plan.deliveredSeqs.push(seq)
    const [record, content] = [getHistory(session).finishedCalls.get(seq), getResultContent(session, seq)]
    if (!prune || !record || !content) continue
    const details = describeLargeResult(ctx, agent, record, content, serverInfo.originals)
    const source = {
      ...identity,
      ...describeCall(ctx, agent, record),
      ...details,
      time: getEvent(session, seq).time,
    }
    const pruned = await client.stub.pruneContent({
      content,
      source,
      config: client.config,
      last_resort: flags.last_resort,
    })
    if (pruned.content) plan.cuts.set(seq, pruned.content)
  }
  return plan
}

/** @type {(plugin: Plugin, plan: Plan) => Array<ReturnType<typeof replaceResult>>} none if the log has grown */
export function applyCuts({ ctx, client }, { agent, head, cuts }) {
  if (agent.session.seq - 1 !== head) return []
  return [...cuts].map(([seq, content]) => {
    const cut = replaceResult(agent.session, seq, content, getService(ctx, agent, 'tokenMeter'))
    if (client.config.verbose)
      logMessage(`cut the result at seq ${seq}: ${cut.charsBefore} to ${cut.charsAfter} characters`)
    return cut
  })
}

/** @type {(plugin: Plugin, agent: Agent) => Promise<void>} replaces each unsent repeat whose source may be gone */
export async function restoreRepeats({ ctx, client }, agent) {
  const { session } = agent
  const [{ step, finishedCalls }, { context }] = [getHistory(session), client.getRecorder(session)]
  for (const { callId, original } of context.takeOrphanedRepeats(() => session.deriveMessages(), step)) {
    const seq = session.surface.nodes.findLast((seq) => finishedCalls.get(seq)?.call.call_id === callId)
    if (seq) replaceResult(session, seq, original, getService(ctx, agent, 'tokenMeter'))
  }
}
