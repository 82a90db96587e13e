import { checkOptions, rawTool, type Tool, type ToolContext } from 'pawl'
import * as v from 'valibot'
import type { CallResult } from '../blocks.ts'
import { unavailable, type Connection } from './connection.ts'
import { readPage } from './listing.ts'
import { legalName } from './names.ts'
import type { McpOptions } from './options.ts'
import { outputOf } from './output.ts'
import type { Pool } from './pool.ts'
import type { McpTool } from './types.ts'

const longestTimerMs = 2 ** 31 - 1

/** Makes a Pawl tool that calls a server's. Throws if the server's definition cannot be used. */
export async function remoteTool(listed: McpTool, pool: Pool, options: McpOptions<any>): Promise<Tool> {
  const definitionSchema = v.object({
    name: v.pipe(v.string(), v.nonEmpty('is missing')),
    inputSchema: v.looseObject({ type: v.optional(v.literal('object')) }),
  })
  checkOptions('Its definition', definitionSchema, listed)
  if (listed.execution?.taskSupport === 'required') throw new Error('It runs only as a task, which Pawl does not use.')
  const { name, title, description, inputSchema, annotations } = listed
  const { prefix, approval, approvalTtlMs, timeoutMs, trustHints = false } = options
  const readOnly = trustHints && annotations?.readOnlyHint === true
  const idempotent = trustHints && annotations?.idempotentHint === true

  const toolName = await legalName(prefix, name)
  const mayNeedApproval = typeof approval === 'object' ? approval.includes(name) : !!approval

  async function execute(input: unknown, ctx: ToolContext): Promise<unknown> {
    try {
      return outputOf((await pool.use(ctx, ({ connection }) => call(connection, input, ctx))) as CallResult)
    } catch (error) {
      const { code, message } = Object(error)
      if (code !== unavailable) throw error
      ctx.warn({ code, message })
      throw Object.assign(new Error(message, { cause: error }), { code, toolName })
    }
  }

  async function call(connection: Connection, input: unknown, ctx: ToolContext): Promise<unknown> {
    const { signal, progress } = ctx
    if (mayNeedApproval) await checkIsUp(connection, ctx)
    signal.throwIfAborted()
    const settings = {
      signal,
      onprogress: progress,
      // The loop enforces `timeoutMs`. Without one, the client gives up after a minute of silence.
      timeout: timeoutMs && longestTimerMs,
      resetTimeoutOnProgress: true,
      // Without the output schema: a result that departs from it is still the result of a call that has run.
      toolDefinition: { name, inputSchema },
    }
    return connection.use(
      ctx,
      (client) => client.callTool({ name, arguments: input }, settings),
      readOnly || idempotent,
    )
  }

  return rawTool({
    name: toolName,
    description: description ?? title ?? undefined,
    parameters: { type: 'object', ...inputSchema },
    approval:
      typeof approval === 'function' ? (input, ctx) => approval({ name, input, annotations }, ctx) : mayNeedApproval,
    approvalTtlMs,
    timeoutMs,
    readOnly,
    idempotent,
    execute,
  })
}

/**
 * A gateway's error or a dead socket leaves it unknown whether a call ran, and its approval would be spent. A harmless
 * request finds such an outage first.
 */
async function checkIsUp(connection: Connection, ctx: ToolContext): Promise<void> {
  try {
    await connection.use(ctx, (client) => readPage(client, {}), true)
  } catch (error) {
    throw Object.assign(error as Error, { code: unavailable })
  }
}
