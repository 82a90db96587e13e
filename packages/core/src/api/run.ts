import type { Agent } from '../define/agent/agent.ts'
import type { AgentInput } from '../define/contracts/input.ts'
import type { TurnResult } from '../define/contracts/result.ts'
import { sortInput } from '../define/contracts/sort-input.ts'
import type { Tool } from '../define/tools/types.ts'
import { checkRunOptions, type RunOptions, type WithContextSource } from '../kernel/run/options.ts'
import { runTurn } from '../kernel/run/run-turn.ts'

/** Starts a turn, or carries one on, until it ends or has to wait. Rejects only with a `PawlError`. */
export function run<Output, Context, OwnReason extends string = string>(
  agent: Agent<Output, Context, any, Tool, OwnReason>,
  input: AgentInput | readonly AgentInput[],
  ...options: WithContextSource<NoInfer<Context>, RunOptions<NoInfer<Output>, NoInfer<Context>>>
): Promise<TurnResult<Output, OwnReason>>
export async function run(
  agent: Agent,
  input: AgentInput | readonly AgentInput[],
  options: RunOptions<any> = {},
): Promise<TurnResult> {
  checkRunOptions('run()', agent, options)
  return runTurn(agent, sortInput(input), options)
}
