// Keeps a listener outermost on `tools/post-execute`, so that the daemon receives only what every filter passed.
//
// A listener's return value passes through all that were prepended after it, so this one is prepended again as
// each call ends. DSH's hook that replaces a huge result with a preview is moved outside it: every filter then
// sees the full text once, and a result that is not cut gets its usual preview. If the listeners cannot be
// reordered, the preview is what gets cut.

export const PREVIEW_PLUGIN = 'spill-policy'
const EVENT = 'tools/post-execute'

/** @import { Context, Hook } from './harness.mjs' */

export class OutermostHook {
  #ctx
  #listener
  #removeListener
  /** The listeners that were outside the preview hook before it was moved. @type {WeakSet<Hook>} */
  #displacedHooks = new WeakSet()

  /**
   * @param {Context} ctx
   * @param {(...args: any[]) => unknown} listener
   */
  constructor(ctx, listener) {
    this.#ctx = ctx
    this.#listener = listener
    this.#removeListener = ctx.on(EVENT, listener, { prepend: true })
    const reorderAfterCall = async (/** @type {unknown} */ _, /** @type {() => unknown} */ next) => {
      const result = await next()
      this.#moveToOutermost()
      return result
    }
    ctx.on('tools/execute', reorderAfterCall, { prepend: true })
  }

  /** Restores the preview hook's position. */
  dispose() {
    const hooks = this.#hooks
    for (const previewHook of hooks.filter(isPreviewHook)) {
      const index = hooks.findLastIndex((hook) => this.#displacedHooks.has(hook))
      if (index > hooks.indexOf(previewHook))
        hooks.splice(index, 0, ...hooks.splice(hooks.indexOf(previewHook), 1))
    }
  }

  /** Outermost first. */
  get #hooks() {
    return this.#ctx.events?._hooks?.[EVENT] ?? []
  }

  #moveToOutermost() {
    this.#removeListener()
    const hooks = this.#hooks
    for (const hook of hooks.slice(0, Math.max(hooks.findIndex(isPreviewHook), 0)))
      this.#displacedHooks.add(hook)
    try {
      this.#removeListener = this.#ctx.on(EVENT, this.#listener, { prepend: true })
    } catch {
      return // The plugin was unloaded while the tool ran.
    }
    hooks.sort((a, b) => Number(isPreviewHook(b)) - Number(isPreviewHook(a)))
  }
}

/** @param {Hook} hook */
function isPreviewHook(hook) {
  return hook.ctx?.fiber?.runtime?.name === PREVIEW_PLUGIN
}
