// Runs hooks before and after every other plugin's.
//
// Hooks run in the order of registration. The loader's path makes this plugin load first, and it registers its last
// hooks again after other plugins have registered theirs.

import { warnOnce } from '../../dsh/shared/log.mjs'
import { catchErrors, PLUGIN_ID, V1_PLUGIN_ID } from '../common/plugin.mjs'

export class HookOrder {
  /** No other plugin is active, apart from OpenCode's own. */
  isAlone = false
  /** The hooks of all other plugins run between this one's first and last. */
  isOutermost = false

  #host
  /** @type {Array<() => Promise<{dispose: () => unknown}>>} */
  #lastHooks = []
  /** @type {Promise<Array<{dispose: () => unknown}>>} */
  #registrations = Promise.resolve([])

  /** @param {any} host */
  constructor(host) {
    this.#host = host
  }

  /** @type {(domain: 'session' | 'tool' | 'permission', name: string, hook: (event: any) => unknown) => void} */
  addLastHook(domain, name, hook) {
    this.#lastHooks.push(() => this.#host[domain].hook(name, hook))
  }

  /**
   * Call during `setup`.
   * @param {string} name of a session hook
   * @param {(event: any) => unknown} firstHook resolves to the last hook for the same event
   */
  async addHookPair(name, firstHook) {
    const lastHooks = new WeakMap()
    this.addLastHook(
      'session',
      name,
      catchErrors((event) => lastHooks.get(event)?.()),
    )
    await this.#host.session.hook(
      name,
      catchErrors(async (event) => lastHooks.set(event, await firstHook(event))),
    )
  }

  /** Registers the last hooks again. No event can fall between the two steps, which are both synchronous. */
  moveHooksLast() {
    this.#registrations = this.#registrations.then((registrations) => {
      for (const registration of registrations) registration.dispose()
      return Promise.all(this.#lastHooks.map((registerHook) => registerHook()))
    })
    return this.#registrations
  }

  /** Call once OpenCode has activated its plugins, and whenever they change. */
  async inspectPlugins() {
    /** @type {Array<{id: string, source: any, state: {status: string}}>} */
    const plugins = (await this.#host.plugin.list()).data
    const active = plugins.filter(
      ({ id, source, state }) =>
        id !== V1_PLUGIN_ID && source.type !== 'builtin' && state.status === 'active',
    )
    const ownIndex = active.findIndex(({ id }) => id === PLUGIN_ID)
    this.isAlone = active.length === 1
    await this.moveHooksLast()
    this.isOutermost = ownIndex === 0
    if (ownIndex > 0) {
      warnOnce(
        `the plugin ${active[0].source.path ?? active[0].id} loads before cachesafe and may be a secret filter, so` +
          ' results are sent uncut. To have them cut, move it to plugins/ in your own config directory.',
      )
    }
  }
}
