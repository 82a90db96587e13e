import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { run } from '../../api/run.ts'
import { createAgent, type Agent } from '../../define/agent/agent.ts'
import { stepCountIs } from '../../define/agent/stop-conditions.ts'
import { ConfigError, ToolCallError } from '../../define/contracts/errors.ts'
import type { AgentEvent } from '../../define/contracts/events.ts'
import { cancel } from '../../define/contracts/input.ts'
import type { Jsonified, JsonSchema } from '../../define/contracts/json.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import { defineTool } from '../../define/tools/define.ts'
import type { Validated } from '../../define/tools/tool.ts'
import type { Tool, ToolBody, ToolContext } from '../../define/tools/types.ts'
import { withExecutor, type Executor } from '../../kernel/call/executor.ts'
import { refuseInTurn } from '../../kernel/call/tool-context.ts'
import type { DurableContext } from './context.ts'
import { durableExecutor } from './executor.ts'

/** What `durableTool` takes besides its schemas and `execute`. */
type DurableOptions<Input, Context> = Omit<
  ToolBody<Input, unknown, Context>,
  'execute' | 'retries' | 'idempotent' | 'readOnly' | 'client'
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
  const Name extends string = string,
>(
  definition: DurableOptions<Validated<Parameters, any>, Context> & {
    name: Name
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
  Validated<Parameters, any>,
  Name
> {
  checkOptions('durableTool()', v.looseObject({ execute: v.function() }), definition)
  const refused = ['retries', 'idempotent', 'readOnly'].find((option) => Object(definition)[option] !== undefined)
  if (refused)
    throw new ConfigError(`The durable tool "${definition.name}" cannot have ${refused}. Set it on a ctx.step().`)

  // Within a turn the executor runs the body. This serves `tool.run`.
  async function execute(input: unknown, ctx: ToolContext): Promise<unknown> {
    refuseInTurn(definition.name, ctx)
    return runOnThrowawayThread(definition.name, (durable) => definition.execute(input as never, durable), ctx)
  }

  return defineTool({ ...definition, execute: withExecutor(execute, durableExecutor(definition.execute)) })
}

/** Inner calls need a turn to run in, so this makes one whose only step runs `body`. */
async function runOnThrowawayThread(
  name: string,
  body: (ctx: DurableContext<any>) => unknown,
  { signal, context, toolCallId, idempotencyKey, progress, write, warn }: ToolContext,
): Promise<unknown> {
  let returned: unknown
  const durable = durableExecutor(async (_input, ctx) => void (returned = await body(ctx)))
  const executor: Executor = {
    ...durable,
    execute(scope, job) {
      // The keys of the inner calls are made from this one.
      job.call.key = idempotencyKey
      return durable.execute(scope, { ...job, idempotencyKey })
    },
  }
  const agent = createAgent({
    runner: async () => ({ items: [{ type: 'tool_call', id: toolCallId, name, arguments: '{}' }] }),
    tools: [defineTool({ name, execute: withExecutor(() => {}, executor) })],
    stopConditions: [stepCountIs(1)],
  })
  function onEvent(event: AgentEvent): void {
    if (event.type === 'tool.progress') progress(event.data)
    if (event.type === 'data') write({ name: event.name, id: event.id, data: event.data })
  }
  const { thread, status, toolResults, warnings } = await run(agent as Agent, 'Go', { signal, context, onEvent })
  for (const warning of warnings) warn(warning)
  if (status === 'paused') {
    const [cancelled] = (await run(agent as Agent, cancel(), { thread })).toolResults
    throw new ConfigError(
      `"${name}" has to wait, which it cannot do in tool.run(). Give it to an agent. ${cancelled?.error}`,
    )
  }
  const [result] = toolResults
  if (result?.ok === false) throw new ToolCallError(result)
  return returned
}
