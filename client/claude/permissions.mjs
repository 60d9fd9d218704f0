// Lets the calls that a notice gives open the originals without a prompt, and offers no call that would be blocked.

import { warnOnce } from '../dsh/shared/log.mjs'

/**
 * @import { Plugin } from './harness.mjs'
 * @typedef {{decision: string, rule?: string, hook?: string, setting?: string, plugin?: string}} Verdict
 */

const PATH = /([\w@%+=:,./-]+)|'([^'`\p{C}]+)'|"([^"$`\\!]+)"/u.source
const GREP_OPTION = /-[EFGPacinovwx]+|-[ABCm] ?\d+/.source
/** Starts with no hyphen, so it is no option, and has no expansion. */
const GREP_PATTERN = /\w[\w.:-]*|'[^'-][^']*'|"(?!-)(?:[^"$`\\]|\\.)+"/.source
/** The commands that a notice suggests, on one file. Nothing else may precede or follow. */
const RETRIEVAL_COMMAND = RegExp(
  `^(?:tail -c \\+\\d+|grep(?: (?:${GREP_OPTION}))* (?:${GREP_PATTERN})) (?:${PATH})(?: \\| head(?: -[cn]? ?\\d+)?)?$`,
  'u',
)

/** @param {Record<string, unknown>} args of a call */
export function namesOriginals({ file_path, path, command }) {
  return String(file_path ?? path ?? command).includes('/originals/')
}

/**
 * Returns `allow` in place of Claude Code's default question, if the call only reads an original.
 * @type {(plugin: Plugin, call: {tool: string, input: any}, verdict: Verdict) => Promise<Verdict>}
 */
export async function allowOriginals({ client, host, runtime }, { tool, input }, verdict) {
  const path =
    tool === 'Bash'
      ? RETRIEVAL_COMMAND.exec(input.command)?.slice(1).join('')
      : input[tool === 'Read' ? 'file_path' : 'path']
  if (!isDefaultQuestion(verdict) || !path?.startsWith('/') || !client.stateDirectory) return verdict
  // Both paths are resolved, so that neither `..` nor a symbolic link leads out of the directory.
  const file = path.split('/').includes('..') ? undefined : await runtime.statFile(path)
  const directory = file && (await host.stat(`${client.stateDirectory}/originals`))
  return file?.realPath.startsWith(`${directory.realPath}/`) ? { decision: 'allow' } : verdict
}

/**
 * Returns those of `tools` that may open a file in `originals`.
 * @type {(plugin: Plugin, tools: string[], originals: string) => Promise<string[]>}
 */
export async function listPermittedTools({ host, isManaged }, tools, originals) {
  const path = `${originals}/0.txt`
  const inputs = { Read: { file_path: path }, Bash: { command: `tail -c +1 '${path}' | head -c 1` } }
  const [canRead, canRun] = await Promise.all(
    Object.entries(inputs).map(async ([tool, input]) => {
      const verdict = await host.checkPermission(tool, input)
      const isAllowable = !isManaged && (tool === 'Read' || RETRIEVAL_COMMAND.test(inputs.Bash.command))
      return verdict.decision === 'allow' || (isAllowable && isDefaultQuestion(verdict))
    }),
  )
  if (!canRead) {
    warnOnce(`results are sent uncut until your permissions allow Read(/${originals}/**).`)
  }
  // A rule against reading the originals also rules out the shell.
  const isPermitted = {
    Read: canRead,
    Bash: canRead && canRun,
  }
  return Object.entries(isPermitted).flatMap(([tool, value]) => (value && tools.includes(tool) ? tool : []))
}

/** @param {Verdict} verdict which is the user's own choice if a rule, a hook, a setting or a mod made it */
function isDefaultQuestion({ decision, rule, hook, setting, plugin }) {
  return decision === 'ask' && !(rule || hook || setting || plugin)
}
