// The types of the daemon's methods. cachesafe/wire.py defines every field, and the daemon validates them.

export const PROTOCOL = 1

/**
 * @typedef {{cut?: unknown, guardedPruner?: unknown, timeoutMs?: unknown, verbose?: unknown}} Config
 *   the keys that a plugin itself reads
 * @typedef {{type: string, text?: string, [key: string]: unknown}} Block
 * @typedef {'guarded' | 'off' | 'no pruner' | 'unsupported'} GuardState
 * @typedef {{version: string, originals: string, small_chars: number, detail_chars?: number,
 *   config_error: string | null}} ServerInfo
 * @typedef {{seq: number, type: string, time?: number, replaces?: number, call_id?: string, chars?: number,
 *   usage?: {uncached: number, cached?: number, provider?: string}, starts_series?: boolean}} Event
 * @typedef {{tool: string, arguments: any}} Call
 * @typedef {Call & {call_id: string, cwd?: string, step?: number, [field: string]: unknown}} Source
 * @typedef {Source & {content: Block[]}} Result
 * @typedef {{original: string, is_shared: boolean}} CutDetails
 * @typedef {{content: Block[] | null, reason: string, warning?: string, cut?: CutDetails}} Admission
 */
