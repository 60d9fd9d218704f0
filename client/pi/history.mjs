// Reads a session's log: events for the recorder, and recent messages for the focus.

import { dirname, join, resolve, sep } from 'node:path'
import { MAX_ASSISTANT_CHARS } from '../dsh/shared/client.mjs'
import { countCodePoints, getText } from '../dsh/shared/content.mjs'
import { joinTextBlocks } from './truncation.mjs'

/** @import { Entry, SessionManager } from './harness.mjs' */

/**
 * An entry's seq is its line index in the log file, where the header is line 0.
 * @type {(session: SessionManager, home: string) => import('../dsh/shared/recorder.mjs').SessionLog}
 */
export function createSessionLog(session, home) {
  const [id, file, defaultRoot] = [
    session.getSessionId(),
    session.getSessionFile() ?? '',
    join(home, 'sessions'),
  ]
  const customRoot = resolve(file.endsWith(`_${id}.jsonl`) ? dirname(file) : file)
  /** @type {Entry[]} */
  let entries = []
  return {
    origin: {
      session: id,
      project: session.getCwd(),
      logs: file.startsWith(defaultRoot + sep) ? defaultRoot : customRoot,
    },
    parent: /_([^_/]+)\.jsonl$/.exec(session.getHeader()?.parentSession ?? '')?.[1],
    countEvents() {
      entries = session.getEntries()
      return entries.length + 1
    },
    getEvent: (seq) => (seq === 0 ? { seq, type: 'session' } : summarizeEntry(entries[seq - 1], seq)),
  }
}

/**
 * Returns the ids of the current branch from its latest summary, and whether it was edited since the latest reply.
 * @param {SessionManager} session
 */
export function describeBranch(session) {
  const entries = session.getBranch()
  const summaryIndex = entries.findLastIndex(({ type }) => type === 'compaction')
  const latest = entries.findLast(
    ({ type, message }) => type === 'context_edit' || message?.role === 'assistant',
  )
  return {
    history: entries.slice(Math.max(summaryIndex, 0)).map(({ id }) => id),
    hasContextEdit: latest?.type === 'context_edit',
  }
}

/** @type {(session: SessionManager) => any} the reply whose tool calls are running */
export function findLatestReply(session) {
  let entry = session.getLeafEntry()
  while (entry && (entry.message?.role !== 'assistant' || entry.message.stopReason === 'error'))
    entry = session.getEntry(entry.parentId ?? '')
  return entry?.message
}

/** @param {SessionManager} session */
export function getRecentText(session) {
  let [userText, assistantText] = ['', '']
  for (const { message } of session.getBranch()) {
    const { role, content } = message ?? {}
    if (role === 'user') userText = Array.isArray(content) ? getText(content) : content
    if (role !== 'assistant') continue
    const text =
      getText(content) || content.findLast((/** @type {any} */ { type }) => type === 'thinking')?.thinking
    if (text) assistantText = `${assistantText}\n${text}`.slice(-MAX_ASSISTANT_CHARS)
  }
  return { user_text: userText, assistant_text: assistantText }
}

/** @type {(entry: Entry, seq: number) => import('../dsh/shared/wire.mjs').Event} */
function summarizeEntry({ type, timestamp, message }, seq) {
  const event = { seq, type: message?.role ?? type, time: Date.parse(timestamp) || undefined }
  if (event.type === 'toolResult') {
    return { ...event, call_id: message.toolCallId, chars: countCodePoints(joinTextBlocks(message.content)) }
  }
  if (event.type !== 'assistant' || !message.usage) return event
  const { input = 0, cacheRead = 0, cacheWrite = 0 } = message.usage
  return { ...event, usage: { uncached: input + cacheWrite, cached: cacheRead, provider: message.provider } }
}
