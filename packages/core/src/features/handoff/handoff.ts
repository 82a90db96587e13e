import * as v from 'valibot'
import { agentSchema, type Agent } from '../../define/agent/agent.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import { defineTool } from '../../define/tools/define.ts'
import type { Tool } from '../../define/tools/types.ts'
import { withExecutor } from '../../kernel/call/executor.ts'
import { handoffExecutor } from './executor.ts'

/** The tool that `handoff` makes. Its mark tells TypeScript that other agents' stop conditions may end the turn. */
export type HandoffTool<Context> = Tool<Record<string, never>, string, Context> & { readonly '~handsOver'?: true }

/** The options of `handoff`. */
export interface HandoffOptions {
  /** The name of the tool. Defaults to that of the agent. */
  name?: string | undefined
  /** Tells the model when to hand over. */
  description?: string | undefined
}

/**
 * Like `handoff(agent)`, for an agent that is defined later, as when handing back. The function returns that agent.
 * Its type does not say so, as TypeScript could then not infer the types of two agents that refer to each other.
 * To have `run` require that agent's context, give it as the type argument.
 */
export function handoff<Context = unknown>(
  agent: () => void,
  options: HandoffOptions & { name: string },
): HandoffTool<NoInfer<Context>>
/** A tool that hands the conversation over to another agent, for the rest of this turn and for later ones. */
export function handoff<Context>(agent: Agent<unknown, Context>, options?: HandoffOptions): HandoffTool<Context>
export function handoff(agent: Agent | (() => unknown), options: HandoffOptions = {}): Tool {
  const isLater = typeof agent === 'function'
  if (!isLater) checkOptions('handoff()', agentSchema(), agent)
  checkOptions(
    'handoff()',
    v.strictObject({ name: v.optional(v.string()), description: v.optional(v.string()) }),
    options,
  )
  const agentName = isLater ? options.name : agent.name
  if (agentName === undefined) {
    throw new ConfigError(
      isLater
        ? 'handoff() needs a name when it is given a function.'
        : 'handoff() needs an agent with a name. Pass one to createAgent().',
    )
  }
  const { name = agentName, description = `Hand the conversation over to ${agentName}.` } = options

  function execute(): never {
    throw new ConfigError(`"${name}" is a handoff, which works only among an agent's own tools, unwrapped.`)
  }

  const target = (): Agent => (isLater ? (agent() as Agent) : agent)
  return defineTool({ name, description, execute: withExecutor(execute, handoffExecutor(target)) })
}
