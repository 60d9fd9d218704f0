// pi supplies its own package only to a module that it compiles. This one is small, to compile quickly.

// @ts-expect-error: the package exists only inside pi.
import * as host from '@earendil-works/pi-coding-agent'
import { activatePlugin } from './plugin.mjs'

/** @param {import('./harness.mjs').Api} pi */
export default (pi) => activatePlugin(pi, host)
