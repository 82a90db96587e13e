import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { createAgent, type Agent } from '../../define/agent/agent.ts'
import { stepCountIs } from '../../define/agent/stop-conditions.ts'
import { executeDetached } from '../../kernel/call/detached.ts'
import { withExecutor } from '../../kernel/call/executor.ts'
import type { DurableContext } from './context.ts'
import { durableExecutor } from './executor.ts'
import { liveCallOf, type LiveCall } from '../../kernel/call/tool-context.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import type { ToolCallItem } from '../../define/contracts/items.ts'
import type { Jsonified, JsonSchema } from '../../define/contracts/json.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import { defineTool } from '../../define/tools/define.ts'
import type { Validated } from '../../define/tools/tool.ts'
import type { Tool, ToolBody, ToolContext } from '../../define/tools/types.ts'
import { run } from '../../api/run.ts'

/** What `durableTool` takes besides its schemas and `execute`. */
type DurableOptions<Input, Context> = Omit<
  ToolBody<Input, unknown, Context>,
  'execute' | 'retries' | 'idempotent' | 'readOnly'
>

/**
 * Defines a tool that takes several steps, each of which survives a crash, and that may wait between them.
 * `execute` runs again from the top on each resume and is given the logged results, so all its effects go through `ctx`.
 */
export function durableTool<
  Parameters extends StandardSchemaV1 | JsonSchema = StandardSchemaV1<Record<string, never>>,
  Output extends StandardSchemaV1 | JsonSchema | undefined = undefined,
  Returned = unknown,
  Context = unknown,
>(
  definition: DurableOptions<Validated<Parameters, any>, Context> & {
    /** Validates the model's arguments. Leave it out for a tool that takes none. */
    parameters?: Parameters
    /** Validates what `execute` returns. */
    output?: Output
    /** What the model is shown, in place of the JSON Schema made from `parameters`. */
    jsonSchema?: JsonSchema
    execute(input: Validated<Parameters, any>, ctx: DurableContext<Context>): Returned | PromiseLike<Returned>
  },
): Tool<
  Parameters extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Parameters> : any,
  Jsonified<Validated<Output, Returned>>,
  Context,
  Validated<Parameters, any>
> {
  checkOptions('durableTool()', v.looseObject({ execute: v.function() }), definition)
  const refused = ['retries', 'idempotent', 'readOnly'].find((option) => Object(definition)[option] !== undefined)
  if (refused)
    throw new ConfigError(`The durable tool "${definition.name}" cannot have ${refused}. Set it on a ctx.step().`)

  // Within a turn the executor runs the body. This serves those who call `execute` or `tool.run` themselves.
  function execute(input: unknown, ctx: ToolContext): Promise<unknown> {
    const live = liveCallOf(ctx)
    return live ? executeDetached(live, made, input, ctx) : executeOnThrowawayThread(made, input, ctx)
  }

  const made = defineTool({ ...definition, execute: withExecutor(execute, durableExecutor(definition.execute)) })
  return made
}

/** Inner calls need a turn to run in, so this makes one whose only step calls the tool. */
async function executeOnThrowawayThread(tool: Tool, input: unknown, ctx: ToolContext): Promise<unknown> {
  const { signal, context, idempotencyKey, progress } = ctx
  let executing: Promise<unknown> | undefined
  const host = defineTool({
    name: tool.name,
    async execute(_input, own) {
      const { scope, job } = liveCallOf(own) as LiveCall
      await (executing = executeDetached({ scope, job: { ...job, idempotencyKey } }, tool, input, own))
    },
  })
  const call: ToolCallItem = { type: 'tool_call', id: ctx.toolCallId, name: tool.name, arguments: '{}' }
  const agent: Agent = createAgent({
    runner: async () => ({ items: [call] }),
    tools: [host],
    stopConditions: [stepCountIs(1)],
  })
  await run(agent, 'Go', {
    signal,
    context,
    onEvent: (event) => event.type === 'tool.progress' && progress(event.data),
  })
  return executing
}
