import * as v from 'valibot'
import { createAgent, type AgentOptions } from '../define/agent/agent.ts'
import type {
  Condition,
  ContextOf,
  InferredOptions,
  NotGiven,
  OutputOf,
  OwnReasonOf,
  StepToolsOf,
} from '../define/agent/inference.ts'
import type { AgentPlugin, StepParams } from '../define/agent/plugin.ts'
import type { AgentInput } from '../define/contracts/input.ts'
import { checkOptions } from '../define/contracts/options.ts'
import type { TurnResult } from '../define/contracts/result.ts'
import type { State } from '../define/contracts/state.ts'
import type { ToolLike } from '../define/tools/types.ts'
import { runOptionsSchema, type RunOptions, type WithContextSource } from '../kernel/run/options.ts'
import { run } from './run.ts'

interface Messages {
  /** The input of the turn. */
  messages: AgentInput | readonly AgentInput[]
}

/** One turn with no agent to keep: `createAgent` and `run` in one call, with the options of both. */
export function callModel<
  Tools extends ToolLike = ToolLike,
  Plugins extends AgentPlugin<any> = AgentPlugin<any>,
  Output extends AgentOptions['output'] = undefined,
  Shape extends object = State,
  Declared = unknown,
  Changes extends StepParams | void = StepParams | void,
  Conditions extends Condition<Tools | Plugins, Shape, Declared> = Condition<Tools | Plugins, Shape, Declared> &
    NotGiven,
>(
  options: InferredOptions<Tools, Plugins, Output, Shape, Declared, Changes, Conditions> &
    Messages &
    NoInfer<
      NonNullable<
        WithContextSource<
          ContextOf<Tools | Plugins | StepToolsOf<Changes>> & Declared,
          RunOptions<OutputOf<Output>, ContextOf<Tools | Plugins | StepToolsOf<Changes>> & Declared>
        >[0]
      >
    >,
): Promise<NoInfer<TurnResult<OutputOf<Output>, OwnReasonOf<Tools, Conditions>>>>
export async function callModel(given: Messages): Promise<TurnResult> {
  checkOptions('callModel()', v.looseObject({ messages: v.unknown() }), given)
  const { messages, ...options } = given
  const pick = (forRun: boolean): object =>
    Object.fromEntries(Object.entries(options).filter(([key]) => key in runOptionsSchema().entries === forRun))
  return run(createAgent(pick(false) as AgentOptions), messages, pick(true))
}
