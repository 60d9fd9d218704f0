// The documented import for other Node programs that call the daemon.

import { connectToDaemon } from './shared/launcher.mjs'
import { NODE_RUNTIME } from './shared/node.mjs'
import { Stub as SharedStub } from './shared/stub.mjs'

export class Stub extends SharedStub {
  /** @param {{places?: import('./shared/places.mjs').Places, timeoutMs?: unknown, hello?: object}} [options] */
  constructor({ places, ...options } = {}) {
    const connect = places ? connectToDaemon.bind(null, places) : NODE_RUNTIME.connect
    super({ ...NODE_RUNTIME, pid: undefined, connect }, options)
  }
}
