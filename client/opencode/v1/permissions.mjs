// Permits the agent to open originals without a prompt, and reports when it cannot.
//
// In OpenCode's rule list the last match wins: its defaults, then the user's, the agent's and the session's.
// Opening an original needs `external_directory` and `read`. Where the user's rules would ask about either, a
// rule that allows the originals directory is appended. Where they deny it, nothing is.

import { homedir } from 'node:os'
import { dirname, join, relative, resolve } from 'node:path'
import { getSampleOriginal, listExternalRequests, listShellCommands } from '../common/read-back.mjs'
import { unwrapResponse } from './harness.mjs'

/** @import { Host, Message, Plugin, Rule } from './harness.mjs' */

/** @type {(settings: any, originals: string, host: Host) => void} changes OpenCode's `settings` in memory */
export function allowOriginals(settings, originals, host) {
  // A pattern cannot escape these characters, so it would match other directories too.
  if (/[*?\\]/.test(originals)) return
  const defaultRules = parseRules({ '*': 'allow', external_directory: 'ask' })
  const requests = listReadRequests(getSampleOriginal(originals), host)
  /** @type {(config: unknown, earlierRules: Rule[]) => any} */
  const extendConfig = (config, earlierRules) => {
    const rules = [...earlierRules, ...parseRules(config)]
    if (requests.some((request) => getAction(request, rules) === 'deny')) return config
    // "name *" matches what "name" does, and as a new key it comes last and replaces nothing.
    const additions = requests
      .filter((request) => getAction(request, rules) === 'ask')
      .map(([permission, subject]) => [`${permission} *`, { [join(dirname(subject), '*')]: 'allow' }])
    return additions.length > 0 ? { ...expandShorthand(config), ...Object.fromEntries(additions) } : config
  }
  settings.permission = extendConfig(settings.permission, defaultRules)
  const sharedRules = [...defaultRules, ...parseRules(settings.permission)]
  const agents = Object.entries(settings.agent ?? {})
  settings.agent = Object.fromEntries(
    agents.map(([name, agent]) => [
      name,
      { ...agent, permission: extendConfig(agent?.permission, sharedRules) },
    ]),
  )
}

/**
 * Returns the tools that can open both an original and `files` without a prompt.
 * @type {(plugin: Plugin, messages: Message[], originals: string, files: string[]) => Promise<string[]>}
 */
export async function listPermittedTools(plugin, messages, originals, files) {
  const { host } = plugin
  // OpenCode restarts the plugin whenever its agents change.
  plugin.agents ??= await unwrapResponse(host.client.app.agents())
  const session = await unwrapResponse(host.client.session.get({ path: { id: messages[0].info.sessionID } }))
  const agentName = messages.findLast(({ info }) => info.role === 'user')?.info.agent
  const agent = plugin.agents?.find(({ name }) => name === agentName)
  const rules = [...(agent?.permission ?? []), ...(session.permission ?? [])]
  const isAllowed = (/** @type {string[]} */ request) => getAction(request, rules) === 'allow'
  const original = getSampleOriginal(originals)
  // The shell must not bypass a rule against reading.
  if (![original, ...files].flatMap((file) => listReadRequests(file, host)).every(isAllowed)) return []
  const hasShell = listShellCommands(original).every((command) => isAllowed(['bash', command]))
  return hasShell ? ['read', 'bash'] : ['read']
}

/** @type {(path: string, host: Host) => string[][]} each permission that `read` requests, with its subject */
function listReadRequests(path, { directory, worktree }) {
  const readRequest = ['read', relative(worktree, resolve(directory, path))]
  return [...listExternalRequests(path, directory, worktree), readRequest]
}

/** @type {(request: string[], rules: Rule[]) => string} */
function getAction([permission, subject], rules) {
  const isMatch = (/** @type {Rule} */ rule) =>
    matchesPattern(permission, rule.permission) && matchesPattern(subject, rule.pattern)
  return rules.findLast(isMatch)?.action ?? 'ask'
}

/** @type {(text: string, pattern: string) => boolean} */
function matchesPattern(text, pattern) {
  const escaped = pattern.replaceAll('\\', '/').replace(/[.+^${}()|[\]]/g, '\\$&')
  const source = escaped.replaceAll('*', '.*').replaceAll('?', '.')
  return new RegExp(`^${source.replace(/ \.\*$/, '( .*)?')}$`, 's').test(text.replaceAll('\\', '/'))
}

/** @type {(config: unknown) => Rule[]} */
function parseRules(config) {
  return Object.entries(expandShorthand(config)).flatMap(([permission, actions]) =>
    Object.entries(expandShorthand(actions)).map(([pattern, action]) => ({
      permission,
      pattern: pattern.replace(/^(~(?=\/|$)|\$HOME)/, homedir),
      action,
    })),
  )
}

/** @type {(config: any) => Record<string, any>} a string is one action for every name */
function expandShorthand(config) {
  return typeof config === 'string' ? { '*': config } : (config ?? {})
}
