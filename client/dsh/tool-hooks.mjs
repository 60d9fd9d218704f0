// Forwards each tool call to the daemon before it runs, and its result before that enters the log.

import { getHistory } from './history.mjs'
import { OutermostHook } from './hook-order.mjs'
import { insertLine } from './shared/content.mjs'
import {
  describeCall,
  describeLargeResult,
  estimatePreviewChars,
  getContextLimits,
  measureTokens,
} from './source.mjs'
import { labelWebText } from './web-label.mjs'

/**
 * @import { Agent, Plugin } from './harness.mjs'
 * @import { Block } from './shared/wire.mjs'
 * @typedef {{name: string, callId: string, rootCallId: string, arguments: unknown, agent?: Agent, parent?: unknown}} Execution
 * @typedef {{content: Block[], isError?: boolean, meta?: unknown}} Result
 * @typedef {{kind: string, content?: Block[]}} Decision
 */

/**
 * `tokenMeter` walks the whole session, so it is read once per step.
 * @type {WeakMap<Agent, {step: number, tokens?: number}>}
 */
const measurements = new WeakMap()

/** @param {Plugin} plugin */
export function registerToolHooks(plugin) {
  plugin.ctx.on('tools/pre-execute', async (exec, next) => {
    const reason = exec.agent && (await checkCall(plugin, exec.agent, exec))
    return reason ? { kind: 'deny', reason } : next()
  })
  return new OutermostHook(plugin.ctx, async (exec, result, next) => {
    const decision = await next()
    return exec.agent && decision.kind === 'accept'
      ? submitResult(plugin, exec.agent, exec, result, decision)
      : decision
  })
}

/** @type {(plugin: Plugin, agent: Agent, exec: Execution) => Promise<string | undefined>} */
function checkCall({ ctx, client }, agent, exec) {
  return client.checkCall(agent.session, () => {
    const program =
      exec.parent === undefined
        ? undefined
        : getHistory(agent.session).runningCalls.get(exec.rootCallId)?.call
    const source = describeCall(ctx, agent, getCallRecord(agent, exec))
    return { ...source, program: program && { tool: program.tool, arguments: program.arguments } }
  })
}

/** @type {(plugin: Plugin, agent: Agent, exec: Execution, result: Result, decision: Decision) => Promise<Decision>} */
async function submitResult({ ctx, client }, agent, exec, result, decision) {
  const [record, nested] = [getCallRecord(agent, exec), exec.parent !== undefined]
  // DSH renders the result from a replaced value only after this hook.
  record.isValueReplaced = Object.hasOwn(decision, 'value')
  const filtered = decision.content ?? result.content
  const content = nested ? filtered : labelWebText(client, record, filtered)
  const { content: cut, warning } = await client.submitResult(
    agent.session,
    () => {
      const source = {
        ...describeCall(ctx, agent, record),
        time: Date.now(),
        is_error: result.isError === true,
      }
      return { ...source, content, nested, ...(record.isValueReplaced && { tools: [] }) }
    },
    async ({ step = 0 }, { originals }) => {
      if (measurements.get(agent)?.step !== step)
        measurements.set(agent, { step, tokens: measureTokens(ctx, agent) })
      return {
        ...describeLargeResult(ctx, agent, { ...record, meta: result.meta }, content, originals),
        context: { ...(await getContextLimits(ctx, agent)), used_tokens: measurements.get(agent)?.tokens },
        stock_chars: estimatePreviewChars(ctx, exec.name, content),
      }
    },
  )
  const admitted = insertLine(cut ?? content, warning)
  return admitted === filtered || record.isValueReplaced ? decision : { ...decision, content: admitted }
}

/** @type {(agent: Agent, exec: Execution) => import('./history.mjs').CallRecord} */
function getCallRecord({ session }, { name, callId, arguments: args }) {
  const { runningCalls, cwd } = getHistory(session)
  return (
    runningCalls.get(callId) ?? {
      call: { tool: name, arguments: args ?? null, call_id: callId, cwd },
      innerCalls: [],
    }
  )
}
