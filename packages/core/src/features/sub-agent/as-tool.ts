import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { run } from '../../api/run.ts'
import { agentSchema, type Agent } from '../../define/agent/agent.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import type { MessageInput } from '../../define/contracts/input.ts'
import { isFromModel, type MessageItem } from '../../define/contracts/items.ts'
import type { Jsonified, JsonSchema } from '../../define/contracts/json.ts'
import { callback, checkOptions } from '../../define/contracts/options.ts'
import { sortInput } from '../../define/contracts/sort-input.ts'
import { defineTool } from '../../define/tools/define.ts'
import type { Validated } from '../../define/tools/tool.ts'
import type { Tool, ToolBody, ToolContext } from '../../define/tools/types.ts'
import { withExecutor } from '../../kernel/call/executor.ts'
import { refuseInTurn } from '../../kernel/call/tool-context.ts'
import { answerOf, subAgentExecutor, type SubAgent, type SubAgentResult } from './executor.ts'

const passedOn = [
  'name',
  'description',
  'strict',
  'approval',
  'approvalTtlMs',
  'timeoutMs',
  'sequential',
  'background',
  'cache',
] as const

/** The options of `asTool`. `name` defaults to the agent's. It and `description` may also be `agentName` and `agentDescription` in its state. */
export interface AsToolOptions<
  Parameters = StandardSchemaV1<{ input: string }>,
  Context = unknown,
  Output = unknown,
  Made = unknown,
> extends Partial<Pick<ToolBody<Validated<Parameters, any>, unknown, Context>, (typeof passedOn)[number]>> {
  /** Defaults to `{ input: string }`. */
  parameters?: Parameters
  /** The sub-agent's one message. Defaults to `input` or, with `parameters`, to the JSON of the arguments. */
  toAgentInput?: (input: Validated<Parameters, any>) => MessageInput | PromiseLike<MessageInput>
  /**
   * What it knows at the start of a call: nothing (`fresh`, the default), its own earlier calls in this thread (`keep`),
   * or its parent's conversation before the current step (`inherit`).
   */
  history?: 'fresh' | 'keep' | 'inherit' | undefined
  /**
   * What a retryable error of its model does. With `interrupt`, the default, the turn is interrupted once the step's
   * other calls have ended, and `resume()` carries the sub-agent on; the fifth failure in a row fails the call. With
   * `report`, the first does.
   */
  onError?: 'report' | 'interrupt' | undefined
  /** Makes the tool's output from a sub-agent that is `done` or `stopped`. `ctx` is the call's, with the parent's state. */
  toOutput?: (result: SubAgentResult<Output>, ctx: ToolContext<Context>) => Made | PromiseLike<Made>
}

/** `defineTool` checks the values, and says why there can be no `retries`. */
function optionsSchema(): v.GenericSchema {
  const names = [...passedOn, 'parameters', 'retries']
  return v.strictObject({
    ...v.entriesFromList(names, v.optional(v.unknown())),
    toAgentInput: callback(),
    toOutput: callback(),
    history: v.optional(v.picklist(['fresh', 'keep', 'inherit'])),
    onError: v.optional(v.picklist(['report', 'interrupt'])),
  })
}

/**
 * Makes an agent a tool of another. By default each call starts with an empty history and gives the agent's `output`.
 * It is part of its parent's turn, and so shares the log, events, usage, deadline and policy.
 */
export function asTool<
  Output,
  Context,
  Parameters extends StandardSchemaV1 | JsonSchema = StandardSchemaV1<{ input: string }>,
  Made = Output,
  const Name extends string = string,
>(
  agent: Agent<Output, Context>,
  options: AsToolOptions<Parameters, NoInfer<Context>, NoInfer<Output>, Made> & { name?: Name | undefined } = {},
): Tool<
  Parameters extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Parameters> : any,
  NoInfer<Jsonified<Made>>,
  Context,
  Validated<Parameters, any>,
  NoInfer<Name>
> {
  checkOptions('asTool()', agentSchema(), agent)
  checkOptions('asTool()', optionsSchema(), options)
  const { agentName, agentDescription } = agent.state.get()
  const { name = agentName ?? agent.name, description = agentDescription, parameters, ...others } = options
  const { toAgentInput, history = 'fresh', onError = 'interrupt', toOutput: given, ...rest } = others
  const toOutput = given as SubAgent['toOutput']
  if (name === undefined)
    throw new ConfigError(
      'asTool() needs a name: pass one to it or to createAgent(), or put agentName in initialState.',
    )

  async function firstMessage(input: any): Promise<MessageItem> {
    const byDefault = (): string => (parameters ? JSON.stringify(input) : input.input)
    const [message, ...others] = sortInput(toAgentInput ? await toAgentInput(input) : byDefault()).message?.items ?? []
    if (message?.type === 'message' && others.length === 0) return message
    throw new ConfigError(`toAgentInput of "${name}" must return one message, and never a decision.`)
  }

  // Within a turn the executor runs the agent. This serves `tool.run`.
  async function execute(input: unknown, ctx: ToolContext): Promise<unknown> {
    refuseInTurn(String(name), ctx)
    const { signal, context } = ctx
    const result = await run(agent as Agent, await firstMessage(input), { signal, context })
    if (toOutput && result.status !== 'paused') return toOutput(result, ctx)
    if (result.status === 'done') {
      const lastStep = result.items.slice(result.items.findLastIndex((item) => !isFromModel(item)) + 1)
      return agent['~config'].output ? result.output : answerOf(result.text, lastStep)
    }
    throw new ConfigError(`"${name}" ${result.status} (${result.reason}). To carry it on, call it through run().`)
  }

  return defineTool({
    ...rest,
    name,
    description,
    parameters: parameters ?? v.object({ input: v.string() }),
    execute: withExecutor(execute, subAgentExecutor({ agent, history, onError, firstMessage, toOutput })),
  })
}
