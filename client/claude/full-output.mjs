// Restores the full output of a call, of which Claude Code sends a 2 KB preview. Its copy on disk is unfiltered,
// so it is used only if no other hook could have filtered the result.

import { getText } from '../dsh/shared/content.mjs'
import { readFullOutput } from '../dsh/shared/full-output.mjs'
import { hasOtherHooks } from './harness.mjs'

/**
 * @import { Next, Plugin } from './harness.mjs'
 * @import { PendingCall, Session } from './session.mjs'
 * @import { Block } from '../dsh/shared/wire.mjs'
 */

const PREVIEW =
  /^<persisted-output>\nOutput too large [^\n]{1,40} Full output saved to: (?<path>[^\n]+)\n\nPreview [^\n]+\n(?<head>[\s\S]*?)\n(?:\.\.\.\n)?<\/persisted-output>/

/**
 * Returns the content with the full output in place of its preview, or undefined.
 * @type {(plugin: Plugin, session: Session, call: PendingCall, content: Block[]) => Promise<Block[] | undefined>}
 */
export async function restoreFullOutput({ client, host, runtime }, session, call, content) {
  const text = getText(content)
  const preview = PREVIEW.exec(text)
  // The stock cut has no notice, so it would lose Claude Code's own reference to the copy.
  if (!preview?.groups || call.mayBeFiltered || client.config.cut === 'stock') return undefined
  const [{ path, head }, { tool }] = [preview.groups, call.source]
  // A tool's output may imitate a preview, and name any file.
  const isOwnCopy = path.replace(/\/[\w-]+\.txt$/, '') === `${session.directory}/tool-results`
  const isPassed = tool === 'Bash' ? call.isFullOutputPassed : !(await hasSettingsHook(host, tool))
  if (!isOwnCopy || !isPassed) return undefined
  const output = await readFullOutput(runtime, path, head)
  const otherBlocks = content.filter(({ type }) => type !== 'text')
  return output ? [{ type: 'text', text: output + text.slice(preview[0].length) }, ...otherBlocks] : undefined
}

/**
 * Runs the PostToolUse hooks of `event`. A mod cannot list those that plugins, skills and agents declare, and they
 * get only the start of a command's output. So they first run on all of it, to show whether they would change it.
 * @type {(plugin: Plugin, call: PendingCall, event: any, next: Next) => Promise<unknown>}
 */
export async function runPostToolUseHooks({ host, runtime }, call, event, next) {
  const { persistedOutputPath: path, stdout } = event.tool_response
  call.mayBeFiltered ||= await hasSettingsHook(host, 'Bash')
  const output = !call.mayBeFiltered && (await readFullOutput(runtime, path, stdout.slice(0, 1000)))
  const fullResult =
    output && (await next({ ...event, tool_response: { ...event.tool_response, stdout: output } }))
  const result = await next(event)
  call.isFullOutputPassed =
    fullResult && !hasOtherHooks(next) && Object.keys({ ...fullResult, ...result }).length === 0
  return result
}

/** @type {(host: Plugin['host'], tool: string) => Promise<boolean>} false only if each matcher plainly lists other tools */
async function hasSettingsHook(host, tool) {
  /** @type {Array<{matcher?: string}>} */
  const hooks = (await host.readSetting('hooks'))?.PostToolUse ?? []
  return hooks.some(({ matcher = '' }) => !/^[\w|]+$/.test(matcher) || matcher.split('|').includes(tool))
}
