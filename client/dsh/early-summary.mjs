// On a window too small for its headroom, DSH 0.2.1 summarises only after a request has overflowed. The summary
// request adds an instruction to the history, so it may overflow too. Stock makes space by rewriting results,
// which the guard forbids, so the plugin requests the same summary slightly earlier, while it still fits.

import { getService } from './harness.mjs'
import { getHistory } from './history.mjs'
import { getContextLimits, measureTokens } from './source.mjs'

/** For the summary's instruction, and for the error in the meter's estimate. */
const MARGIN_TOKENS = 4096

/**
 * Call after DSH's own pressure check.
 * @type {(ctx: import('./harness.mjs').Context, agent: import('./harness.mjs').Agent, signal?: AbortSignal) => Promise<void>}
 */
export async function summarizeIfNearlyFull(ctx, agent, signal) {
  const { window = Infinity, settings } = await getContextLimits(ctx, agent)
  const limit = window - MARGIN_TOKENS
  if (signal?.aborted || settings?.auto === false || !(settings?.maxOverflowRetries > 0)) return
  if (getHistory(agent.session).maxTokenCount < limit || (measureTokens(ctx, agent) ?? 0) < limit) return
  await getService(ctx, agent, 'compaction').compactIfNeeded(agent, 'context-overflow', signal)
}
