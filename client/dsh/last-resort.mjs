// The last resort: cuts delivered results, after the harness has failed to recover from an overflow.

import { getResultContent } from './harness.mjs'
import { applyCuts, planCuts } from './planner.mjs'
import { getErrorMessage, logMessage } from './shared/log.mjs'

/** @import { Agent, Plugin } from './harness.mjs' */

/** @type {(plugin: Plugin, agent: Agent) => Promise<boolean>} whether anything was cut; never rejects */
export async function recoverFromOverflow(plugin, agent) {
  try {
    const seqs = agent.session.surface.nodes.filter((seq) => getResultContent(agent.session, seq))
    const plan = await planCuts(plugin, agent, seqs, { last_resort: true })
    const cutCount = plan ? applyCuts(plugin, plan).length : 0
    if (!plan) {
      logMessage(
        'this session no longer fits the model, and only the daemon may cut it down. Run `cachesafectl doctor`;' +
          ' once that passes, send another message and the session recovers.',
      )
    } else if (cutCount > 0)
      logMessage(`the session no longer fitted the model; as a last resort, cut ${cutCount} of its results.`)
    else
      logMessage(
        'this session no longer fits the model, and no result could be cut. See `cachesafectl status`.',
      )
    return cutCount > 0
  } catch (error) {
    logMessage(`could not recover from a context overflow: ${getErrorMessage(error)}`)
    return false
  }
}
