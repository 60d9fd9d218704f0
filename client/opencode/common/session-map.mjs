// The sessions in memory. OpenCode's server may run for days, so an idle one is evicted, and later reloaded.

const IDLE_TIMEOUT_MS = 30 * 60_000

/** @template {import('./session-log.mjs').SessionLog} Session */
export class SessionMap {
  #client
  #createSession
  /** @type {Map<string, Session>} */
  #sessions = new Map()
  /** @type {Map<string, NodeJS.Timeout>} */
  #evictionTimers = new Map()

  /**
   * @param {import('../../dsh/shared/client.mjs').Client<Session>} client
   * @param {(id: string) => Session} createSession
   */
  constructor(client, createSession) {
    this.#client = client
    this.#createSession = createSession
  }

  findSession = (/** @type {string} */ id) => this.#sessions.get(id)
  listSessions = () => [...this.#sessions.values()]

  /** Creates the session `id` if necessary, and cancels its eviction. */
  getSession = (/** @type {string} */ id) => {
    this.#cancelEviction(id)
    const session = this.#sessions.get(id) ?? this.#createSession(id)
    this.#sessions.set(id, session)
    return session
  }

  /** @param {string} id of a session whose turn has ended */
  scheduleEviction(id) {
    this.#cancelEviction(id)
    this.#evictionTimers.set(id, setTimeout(() => this.evictSession(id), IDLE_TIMEOUT_MS).unref())
  }

  /** @param {string} id */
  evictSession(id) {
    const session = this.#sessions.get(id)
    this.#cancelEviction(id)
    this.#sessions.delete(id)
    if (session) this.#client.endSession(session)
  }

  /** @param {string} id */
  #cancelEviction(id) {
    clearTimeout(this.#evictionTimers.get(id))
    this.#evictionTimers.delete(id)
  }
}
