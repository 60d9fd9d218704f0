// Observes the body of each request that DSH's adapters send: after every plugin, in the provider's format.

/**
 * @import { Context } from './harness.mjs'
 * @typedef {{sessionId?: string, purpose?: string, body: any}} ObservedRequest
 */

/**
 * Returns the disposer.
 * @type {(ctx: Context, listener: (request: ObservedRequest) => void) => {dispose: () => void}}
 * `listener` must not throw
 */
export function observeRequests(ctx, listener) {
  // DeepSeek's adapter shows its body to each provider of an extra field. This one never adds its field.
  ctx.inject(['deepseekLlmApiExtensions'], (child) => {
    const prepare = (/** @type {ObservedRequest} */ request) => void listener(request)
    child.get('deepseekLlmApiExtensions').register(`cachesafe_${crypto.randomUUID()}`, { prepare })
  })

  // The pi-ai adapter has no such hook, but pi-ai itself takes one as an option.
  /** @type {Map<any, Function>} */
  const originalMethods = new Map()
  ctx.on('llm/stream', ({ provider }, next) => {
    const adapter = ctx.get('llm')?.adapters?.get?.(provider)?.adapter
    const stream = adapter?.streamWithSnapshot
    if (typeof stream !== 'function' || originalMethods.has(adapter)) return next()
    originalMethods.set(adapter, stream)
    adapter.streamWithSnapshot = (/** @type {any} */ options, /** @type {any} */ snapshot) => {
      const { sessionId, purpose } = options
      const onPayload = (/** @type {unknown} */ body) => void listener({ sessionId, purpose, body })
      const models = snapshot?.models && addStreamOptions(snapshot.models, { onPayload })
      return stream.call(adapter, options, models ? { ...snapshot, models } : snapshot)
    }
    return next()
  })
  return {
    dispose() {
      for (const [adapter, stream] of originalMethods) adapter.streamWithSnapshot = stream
    },
  }
}

/** @type {(models: any, defaults: object) => object} returns a view of pi-ai's `Models` */
function addStreamOptions(models, defaults) {
  /** @type {(model: unknown, context: unknown, options: object) => unknown} */
  const streamSimple = (model, context, options) =>
    models.streamSimple(model, context, { ...defaults, ...options })
  return new Proxy(models, {
    get: (_, key) => (key === 'streamSimple' ? streamSimple : (models[key]?.bind?.(models) ?? models[key])),
  })
}
