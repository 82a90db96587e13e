import { checkOptions, type ToolContext } from 'pawl'
import * as v from 'valibot'
import type { McpTool } from './types.ts'

/** The options of `mcp`. Wherever one speaks of a tool, it uses the server's own name for it, without the prefix. */
export interface McpOptions<Context = unknown> {
  /** Tools are named `prefix_name`. Without it they keep the server's names. */
  prefix?: string | undefined
  /** What errors call the server. Defaults to `prefix`, then to the name that the server gives. */
  name?: string | undefined
  /** The tools to take. Defaults to all. */
  include?: readonly string[] | ((tool: McpTool) => boolean) | undefined
  /** The calls that pause for a person's approval: all, those to the tools named, or those that a function picks. */
  approval?:
    | boolean
    | readonly string[]
    | ((
        call: Pick<McpTool, 'name' | 'annotations'> & { input: any },
        ctx: ToolContext<Context>,
      ) => boolean | PromiseLike<boolean>)
    | undefined
  /** How long a request for approval stays valid. */
  approvalTtlMs?: number | undefined
  /** The limit of one call. Without it, a call fails after a minute with neither a result nor progress. */
  timeoutMs?: number | undefined
  /** Makes a tool `readOnly` or `idempotent` when its server says that it is. Off by default. */
  trustHints?: boolean | undefined
  /** How long the list is kept when the server announces no change. Defaults to the server's `ttlMs`, or five minutes. */
  listTtlMs?: number | undefined
  /** How long a turn waits for the connection and the list before it goes on without them. Defaults to 15,000. */
  connectTimeoutMs?: number | undefined
  /** How long a caller's connection stays open with nothing to do. Defaults to five minutes. */
  idleMs?: number | undefined
  /** Told once of each tool that is left out, and why, in place of a warning in every turn. */
  onSkip?: ((skipped: { name: string; message: string }) => void) | undefined
}

/** Throws a `ConfigError` for options that `mcp` does not take. */
export function checkMcpOptions(options: McpOptions<any>): void {
  const text = v.optional(v.pipe(v.string(), v.nonEmpty('must not be empty')))
  const timerMs = v.optional(v.pipe(v.number(), v.gtValue(0), v.ltValue(2 ** 31)))
  const names = v.array(v.string())
  const schema = v.strictObject({
    prefix: text,
    name: text,
    include: v.optional(v.union([names, v.function()])),
    approval: v.optional(v.union([v.boolean(), names, v.function()])),
    approvalTtlMs: v.optional(v.pipe(v.number(), v.finite('must be finite'), v.gtValue(0))),
    timeoutMs: timerMs,
    connectTimeoutMs: timerMs,
    idleMs: timerMs,
    trustHints: v.optional(v.boolean()),
    listTtlMs: v.optional(v.pipe(v.number(), v.minValue(0))),
    onSkip: v.optional(v.function()),
  })
  checkOptions('mcp()', schema, options)
}
