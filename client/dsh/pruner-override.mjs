// Overrides `pruneSession` on live pruner instances, and restores it.

/** @typedef {{pruneSession: (session: import('./harness.mjs').Session) => unknown}} Pruner */

/** Marks an override, so that a reloaded plugin does not mistake its predecessor's for the stock method. */
const IS_OVERRIDE = Symbol.for('cachesafe.stand-in')

export class PrunerOverride {
  #override
  /** @type {Map<Pruner, PropertyDescriptor | undefined>} */
  #originalProperties = new Map()

  /** @param {Pruner['pruneSession']} override */
  constructor(override) {
    this.#override = Object.assign(override, { [IS_OVERRIDE]: true })
  }

  /**
   * Idempotent, and called on every step in case another plugin has replaced the method.
   * @param {Pruner} pruner
   * @returns {boolean} whether the pruner now calls the override
   */
  installOn(pruner) {
    if (pruner.pruneSession === this.#override) return true
    if (typeof pruner.pruneSession !== 'function') return false
    const previous = Object.getOwnPropertyDescriptor(pruner, 'pruneSession')
    this.#originalProperties.set(pruner, previous?.value?.[IS_OVERRIDE] ? undefined : previous)
    return Reflect.defineProperty(pruner, 'pruneSession', {
      value: this.#override,
      configurable: true,
      writable: true,
    })
  }

  restoreAll() {
    for (const [pruner, previous] of this.#originalProperties) {
      if (pruner.pruneSession !== this.#override) continue
      if (previous) Reflect.defineProperty(pruner, 'pruneSession', previous)
      else Reflect.deleteProperty(pruner, 'pruneSession')
    }
    this.#originalProperties.clear()
  }
}
