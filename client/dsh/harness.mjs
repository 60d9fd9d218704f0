// DSH's services, sessions and events. The plugin tells 0.2.1 from 0.1.5 by shape, never by version.

import { countCodePoints } from './shared/content.mjs'

/**
 * @import { Block, Event } from './shared/wire.mjs'
 * @typedef {{seq: number, type: string, time: number, data: any, surfaceOp?: any}} SessionEvent
 * @typedef {object} Session
 * @property {number} seq the next one
 * @property {{id: string, cwd?: string, parentSession?: string, isSeeded?: boolean}} header
 * @property {{nodes: number[]}} surface the seqs that a request would carry
 * @property {number} [inheritedEventCount]
 * @property {(seq: number) => SessionEvent} eventAt
 * @property {(event: SessionEvent) => any} [deriveEventMessage]
 * @property {() => unknown} deriveMessages
 * @property {(type: string, data: object, options?: object) => SessionEvent} append
 * @property {() => {config: {provider: string, model: string, maxTokens?: number}, tools?: unknown[]} | undefined} [requestHeader]
 * @typedef {{ctx?: {fiber?: {runtime?: {name?: string}}}}} Hook
 * @typedef {{label: string, children?: Effect[]}} Effect
 * @typedef {{config?: any, entry?: {options: {id: string, name: string}}, getEffects: () => Effect[]}} Fiber
 * @typedef {object} Context
 * @property {Fiber} fiber
 * @property {(services: string[], start: (ctx: Context) => void) => unknown} inject
 * @property {{_hooks?: Record<string, Hook[]>}} [events]
 * @property {{values: () => Iterable<{name?: string, fibers: Iterable<Fiber>}>}} [registry]
 * @property {(name: string) => any} get
 * @property {(event: string, listener: (...args: any[]) => unknown, options?: {prepend: boolean}) => () => void} on
 * @property {(start: () => () => unknown) => void} effect
 * @typedef {{ctx: Context, client: import('./shared/client.mjs').Client<Session>}} Plugin
 * @typedef {{session: Session}} Agent
 */

/** @type {(session: Session, seq: number) => SessionEvent} the only use of `eventAt`, which 0.2.1 deprecates */
export function getEvent(session, seq) {
  return session.eventAt(seq)
}

/** @param {Session} session */
export function isSupportedSession({ eventAt, seq, surface }) {
  return typeof eventAt === 'function' && Number.isInteger(seq) && Array.isArray(surface?.nodes)
}

/** @type {(ctx: Context, agent: Agent, name: string) => any} on `web`, each preset mounts its own services */
export function getService(ctx, agent, name) {
  return ctx.get('agentPresets')?.serviceFor(agent, name) ?? ctx.get(name)
}

/** @type {(ctx: Context, session: Session) => import('./shared/recorder.mjs').SessionLog} */
export function createSessionLog(ctx, session) {
  const [{ id, cwd, isSeeded, parentSession }, root] = [session.header, ctx.get('sessionPersistence')?.root]
  return {
    origin: { session: id, project: cwd, logs: typeof root === 'string' ? root : undefined },
    parent: isSeeded ? parentSession : undefined,
    countEvents() {
      if (!isSupportedSession(session)) throw new Error('the session has an unknown shape')
      return session.seq
    },
    getEvent: (seq) => summarizeEvent(session, seq),
  }
}

/** @type {(session: Session, seq: number) => Event} the fields that the ledger stores, without any text */
function summarizeEvent(session, seq) {
  const { type, time, data, surfaceOp } = getEvent(session, seq)
  const event = { seq, type, time, replaces: surfaceOp?.startSeq }
  if (type === 'tool/result') {
    return { ...event, call_id: data.message.source.callId, chars: countCodePoints(getBlocks(data.message)) }
  }
  if (type === 'request/header')
    return { ...event, starts_series: data.reason === 'series' || data.startsSeries === true }
  if (!Number.isInteger(data?.usage?.inputTokens) || seq < (session.inheritedEventCount ?? 0)) return event
  const { inputTokens, cacheWriteTokens = 0, cacheReadTokens } = data.usage
  const provider =
    data.provider ?? data.message?.source?.provider ?? session.requestHeader?.()?.config.provider
  return { ...event, usage: { uncached: inputTokens + cacheWriteTokens, cached: cacheReadTokens, provider } }
}

/**
 * Returns undefined unless the event is a tool result.
 * @type {(session: Session, seq: number) => Block[] | undefined}
 */
export function getResultContent(session, seq) {
  const event = getEvent(session, seq)
  return event.type === 'tool/result' ? getBlocks(getRequestMessage(session, event)) : undefined
}

/**
 * Logs a replacement with the stock pruner's events: any other event type would make the log unreadable.
 * @param {Session} session
 * @param {number} seq of the result to replace
 * @param {Block[]} content
 * @param {{estimateMessage: (message: object) => number}} tokenMeter
 */
export function replaceResult(session, seq, content, tokenMeter) {
  const event = getEvent(session, seq)
  const before = getRequestMessage(session, event)
  const message = { ...before, content: isWrapped(before) ? [{ ...before.content[0], content }] : content }
  session.append('compaction/prune', {
    shadowedRange: { start: seq, end: seq },
    shadowedSeqs: [seq],
    shadowedTokenCount: tokenMeter.estimateMessage(before),
  })
  const options = { surfaceOp: { op: 'replace', startSeq: seq, endSeq: seq }, sourceEventSeqs: [seq] }
  return {
    originalSeq: seq,
    replacementSeq: session.append('tool/result', { ...event.data, message }, options).seq,
    callId: before.source.callId,
    charsBefore: countCodePoints(getBlocks(before)),
    charsAfter: countCodePoints(content),
  }
}

/** @type {(message: any) => Block[]} */
export function getBlocks(message) {
  return isWrapped(message) ? message.content[0].content : message.content
}

/**
 * The message differs from the logged one once images are offloaded.
 * @type {(session: Session, event: SessionEvent) => any}
 */
function getRequestMessage(session, event) {
  return session.deriveEventMessage?.(event) ?? event.data.message
}

/** @param {any} message whose blocks log format 3 puts inside a `tool-result` block */
function isWrapped(message) {
  return message.content[0]?.type === 'tool-result'
}
