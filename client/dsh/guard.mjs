// The guard replaces the stock pruner's `pruneSession`. That method is synchronous, so the daemon is asked
// before each step, and the override applies only a plan that was made for the log's current head.

import { summarizeIfNearlyFull } from './early-summary.mjs'
import { getResultContent, getService, isSupportedSession } from './harness.mjs'
import { recoverFromOverflow } from './last-resort.mjs'
import { applyCuts, planCuts, restoreRepeats } from './planner.mjs'
import { PromptMonitor } from './prompt-monitor.mjs'
import { PrunerOverride } from './pruner-override.mjs'
import { countCodePoints } from './shared/content.mjs'
import { getErrorMessage, logMessage, warnOnce } from './shared/log.mjs'

/**
 * @import { Agent, Plugin, Session } from './harness.mjs'
 * @import { GuardState } from './shared/wire.mjs'
 * @typedef {object} Candidates a session's large results
 * @property {number} nextSeq the first seq not yet scanned
 * @property {number[]} undecidedSeqs which the daemon has not yet reported as delivered
 * @property {number[]} deliveredSeqs whose rewrite has not yet been refused
 * @property {import('./planner.mjs').Plan} [plan]
 * @typedef {(event: {agent: Agent, signal?: AbortSignal, failure?: any}, next: () => Promise<any>) => Promise<unknown>} Listener
 */

export class Guard {
  #plugin
  #promptMonitor
  #override = new PrunerOverride((session) => this.#pruneSession(session))
  /** @type {WeakMap<Session, Candidates>} */
  #candidates = new WeakMap()
  #isDisposed = false
  #activeListenerCount = 0

  /** @param {Plugin} plugin */
  constructor(plugin) {
    this.#plugin = plugin
    this.#promptMonitor = new PromptMonitor(plugin.ctx)
    this.#addListener('agent/pre-step', (event, next) => this.#handlePreStep(event, next))
    this.#addListener('agent/request-error', (event, next) => this.#handleRequestError(event, next))
  }

  dispose() {
    this.#isDisposed = true
    if (this.#activeListenerCount === 0) this.#override.restoreAll()
  }

  /**
   * Runs `listener` ahead of DSH's compaction, and keeps the override until it returns: after a reload, the new
   * plugin has no listener in the current step.
   * @type {(name: string, listener: Listener) => void}
   */
  #addListener(name, listener) {
    /** @type {Listener} */
    const countedListener = async (event, next) => {
      this.#activeListenerCount++
      try {
        const decision = await listener(event, next)
        await restoreRepeats(this.#plugin, event.agent).catch((error) => warnOnce(getErrorMessage(error)))
        return decision
      } finally {
        if (--this.#activeListenerCount === 0 && this.#isDisposed) this.#override.restoreAll()
      }
    }
    this.#plugin.ctx.on(name, countedListener, { prepend: true })
  }

  /** @type {Listener} */
  async #handlePreStep({ agent, signal }, next) {
    const isPromptChanging = this.#promptMonitor.startStep(agent)
    if (this.#updateGuardState(agent) !== 'guarded') return next()
    await this.#preparePlan(agent, isPromptChanging).catch((error) => {
      warnOnce(
        `the guard failed (${getErrorMessage(error)}), so nothing is pruned. Run \`cachesafectl demo\`.`,
      )
    })
    const decision = await next()
    // If this fails, the request is sent as it would have been, and an overflow is handled as usual.
    await summarizeIfNearlyFull(this.#plugin.ctx, agent, signal).catch(() => {})
    return decision
  }

  /** @type {Listener} */
  async #handleRequestError({ agent, failure, signal }, next) {
    // A plugin loaded during this request has had no pre-step, and the harness is about to prune.
    this.#updateGuardState(agent)
    const action = await next()
    const isStuck = action?.kind !== 'retry' && failure.code === 'CONTEXT_WINDOW_EXCEEDED' && !signal?.aborted
    return isStuck && (await recoverFromOverflow(this.#plugin, agent)) ? { kind: 'retry' } : action
  }

  /** @param {Agent} agent */
  #updateGuardState(agent) {
    /** @type {GuardState} */
    let state = 'unsupported'
    try {
      state = this.#installOverride(agent)
      this.#plugin.client.getRecorder(agent.session).setGuardState(state)
    } catch (error) {
      warnOnce(`cannot access this harness's pruner: ${getErrorMessage(error)}`)
    }
    if (state === 'unsupported')
      warnOnce('this version of DSH has changed the pruner, and is NOT GUARDED. Run `cachesafectl demo`.')
    return state
  }

  /** @type {(agent: Agent) => GuardState} */
  #installOverride(agent) {
    const { ctx, client } = this.#plugin
    if (this.#isDisposed || (client.config.guardedPruner === false && !client.stub.serverInfo?.config_error))
      return 'off'
    const proxy = getService(ctx, agent, 'toolResultPruner')
    if (!proxy) return 'no pruner'
    const isInstalled = this.#override.installOn(proxy[Symbol.for('cordis.original')] ?? proxy)
    return isInstalled && isSupportedSession(agent.session) ? 'guarded' : 'unsupported'
  }

  /** @type {(agent: Agent, isPromptChanging: () => boolean) => Promise<void>} */
  async #preparePlan(agent, isPromptChanging) {
    const [{ session }, serverInfo] = [agent, await this.#plugin.client.getServerInfo()]
    if (!serverInfo) return
    const candidates = this.#candidates.get(session) ?? { nextSeq: 0, undecidedSeqs: [], deliveredSeqs: [] }
    this.#candidates.set(session, candidates)
    for (; candidates.nextSeq < session.seq; candidates.nextSeq++) {
      const charCount = countCodePoints(getResultContent(session, candidates.nextSeq) ?? [])
      if (charCount > serverInfo.small_chars) candidates.undecidedSeqs.push(candidates.nextSeq)
    }
    const seqs = selectOnSurface(session, candidates.undecidedSeqs)
    // Most steps have no large result, and so do not wait for the daemon.
    candidates.plan =
      seqs.length > 0
        ? await planCuts(this.#plugin, agent, seqs, { prompt_changing: isPromptChanging() })
        : undefined
    const deliveredSeqs = new Set(candidates.plan?.deliveredSeqs)
    candidates.undecidedSeqs = seqs.filter((seq) => !deliveredSeqs.has(seq))
    candidates.deliveredSeqs.push(...deliveredSeqs)
  }

  /** @param {Session} session */
  #pruneSession(session) {
    const [{ client }, candidates] = [this.#plugin, this.#candidates.get(session)]
    const pruned = candidates?.plan ? applyCuts(this.#plugin, candidates.plan) : []
    const refusedSeqs = selectOnSurface(session, candidates?.deliveredSeqs.splice(0) ?? [])
    client.getRecorder(session).addRefusedSeqs(refusedSeqs)
    if (client.config.verbose)
      logMessage(`pass: ${pruned.length} fresh cut, ${refusedSeqs.length} more delivered left alone`)
    return { pruned, charsRemoved: pruned.reduce((sum, cut) => sum + cut.charsBefore - cut.charsAfter, 0) }
  }
}

/** @type {(session: Session, seqs: number[]) => number[]} those of `seqs` that a request would still carry */
function selectOnSurface(session, seqs) {
  // Searching from the end keeps the cost for recent results independent of the session's length.
  return seqs.filter((seq) => session.surface.nodes.lastIndexOf(seq) >= 0)
}
