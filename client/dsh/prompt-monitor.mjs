// Detects a change of the system prompt or the tools. DSH logs one only after the pruner has run.

import { isDeepStrictEqual } from 'node:util'

export class PromptMonitor {
  /** By agent. @type {WeakMap<object, unknown>} */
  #latestPrompts = new WeakMap()
  /** @type {WeakMap<object, unknown>} */
  #previousStepPrompts = new WeakMap()

  /** @param {import('./harness.mjs').Context} ctx */
  constructor(ctx) {
    /** @type {(input: unknown, context: {agent?: object}, next: () => Promise<any>) => Promise<unknown>} */
    const recordPrompt = async (_, context, next) => {
      const prompt = await next()
      if (context?.agent)
        this.#latestPrompts.set(context.agent, [prompt?.sections, prompt?.variables, prompt?.tools])
      return prompt
    }
    ctx.on('system-prompt/assemble', recordPrompt, { prepend: true })
  }

  /** @type {(agent: object) => () => boolean} returns a lazy test of whether this step's prompt has changed */
  startStep(agent) {
    const [previous, current] = [this.#previousStepPrompts.get(agent), this.#latestPrompts.get(agent)]
    this.#previousStepPrompts.set(agent, current)
    return () => !isDeepStrictEqual(previous, current)
  }
}
