// Reads OpenCode's database. The plugin API returns no message from before a summary, and encodes all the others
// on each call.

import { join } from 'node:path'
import { DATA_DIRECTORY, LOG_PATH } from '../common/plugin.mjs'

const MAIN_CHANNELS = ['latest', 'dev', 'beta', 'next', 'prod']

/** @typedef {Awaited<ReturnType<typeof openDatabase>>} Database */

/** @param {string} channel of this release */
export async function openDatabase(channel) {
  const { OPENCODE_DB, OPENCODE_DISABLE_CHANNEL_DB = '' } = process.env
  const isMain = MAIN_CHANNELS.includes(channel) || ['1', 'true'].includes(OPENCODE_DISABLE_CHANNEL_DB)
  const name = isMain ? 'opencode.db' : `opencode-${channel.replace(/[^\w.-]/g, '-')}.db`
  // OpenCode's own driver: closing the file in a second copy of SQLite would release OpenCode's locks.
  // @ts-expect-error Bun's types are not installed.
  const { Database } = await import('bun:sqlite')
  const connection = new Database(OPENCODE_DB ? LOG_PATH : join(DATA_DIRECTORY, name), { readonly: true })
  connection.run('PRAGMA busy_timeout = 1000')
  /** @type {(sql: string, ...parameters: unknown[]) => any[]} */
  const selectRows = (sql, ...parameters) => connection.query(sql).all(...parameters)
  /** @type {(condition: string, ...parameters: unknown[]) => any[]} */
  const selectMessages = (condition, ...parameters) =>
    selectRows(`SELECT id, type, seq, data FROM session_message WHERE ${condition}`, ...parameters).map(
      ({ data, ...columns }) => {
        const message = { ...JSON.parse(data), ...columns }
        // A reply's content may have a row for each part instead.
        if (message.content?.length !== 0) return message
        const parts = selectRows(
          'SELECT data FROM session_part WHERE message_id = ? ORDER BY ordinal',
          message.id,
        )
        return { ...message, content: parts.map((part) => JSON.parse(part.data)) }
      },
    )
  return {
    /** @type {(session: string, afterSeq: number) => any[]} */
    listMessages: (session, afterSeq) =>
      selectMessages('session_id = ? AND seq > ? ORDER BY seq', session, afterSeq),
    findMessage: (/** @type {string} */ id) => selectMessages('id = ?', id)[0],
    /** @type {(session: string) => string | undefined} */
    findForkParent: (session) =>
      selectRows('SELECT fork_session_id AS id FROM session_v2 WHERE id = ?', session)[0]?.id ?? undefined,
    close: () => connection.close(),
  }
}
