// Permits `read` to open originals without a prompt, and reports which tools can.

import { dirname, join, relative, resolve } from 'node:path'
import { getSampleOriginal, listExternalRequests, listShellCommands } from '../common/read-back.mjs'

/** @import { Plugin, ToolEvent } from './harness.mjs' */

/** Marks a request that only asks for OpenCode's decision. */
const DRY_RUN_KEY = 'cachesafeDryRun'

/**
 * The hook for `evaluate`. OpenCode applies a deny rule before it, and a policy's denial is never `ask`.
 * @param {Plugin} plugin
 * @param {{action: string, resources: string[], effect: string, metadata?: any}} event
 * @param {boolean} isRead the request comes from the `read` tool
 */
export function evaluatePermission({ host, client }, event, isRead) {
  if (event.effect !== 'ask') return
  const [originals, isDryRun] = [join(client.stateDirectory, 'originals'), event.metadata?.[DRY_RUN_KEY]]
  const isOriginal = (/** @type {string} */ path) =>
    dirname(resolve(host.location.directory, path)) === originals
  const isReadAction = ['read', 'external_directory'].includes(event.action)
  if ((isRead || isDryRun) && isReadAction && event.resources.every(isOriginal)) event.effect = 'allow'
  // A dry run must never prompt.
  else if (isDryRun) event.effect = 'deny'
}

/**
 * Returns those of `tools` that can open both an original and `files` without a prompt. OpenCode decides, so
 * saved approvals, policies and other plugins all count.
 * @type {(plugin: Plugin, call: ToolEvent, tools: string[], originals: string, files: string[]) => Promise<string[]>}
 */
export async function listPermittedTools({ host }, { sessionID, agent }, tools, originals, files) {
  /** @type {(request: string[]) => Promise<boolean>} */
  const isAllowed = ([action, ...resources]) =>
    host.permission.assert({ sessionID, agent, action, resources, metadata: { [DRY_RUN_KEY]: true } }).then(
      () => true,
      () => false,
    )
  const [original, { directory, project }] = [getSampleOriginal(originals), host.location]
  const readRequests = [original, ...files].flatMap((path) => {
    const [file, external] = [
      resolve(directory, path),
      listExternalRequests(path, directory, project.directory),
    ]
    return [...external, ['read', external.length > 0 ? file : relative(directory, file)]]
  })
  const shellRequest = ['shell', ...listShellCommands(original)]
  const [hasShell, ...readDecisions] = await Promise.all([shellRequest, ...readRequests].map(isAllowed))
  // The shell must not bypass a rule against reading.
  if (readDecisions.includes(false)) return []
  return tools.filter((tool) => tool === 'read' || (tool === 'shell' && hasShell))
}
