import { agentSchema, type Agent } from '../../define/agent/agent.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import { failure } from '../../define/contracts/items.ts'
import { checkOptions } from '../../define/contracts/options.ts'
import { ownExecutor, type Executor } from '../../kernel/call/executor.ts'

/** Hands the conversation to the agent that `target` gives. The fold makes the change once the agent has the result. */
export function handoffExecutor(target: () => Agent): Executor {
  return {
    isResumable: true,
    handoff: { target, findTeam },
    async execute(_scope, { call, draft }) {
      if (call.path.length > 0) {
        return failure('failed', 'Only the agent in charge can hand the conversation over.')
      }
      draft.handoff = target().name
      return { ok: true, output: `The conversation is handed over to "${draft.handoff}", who answers from here on.` }
    },
  }
}

/** An agent and all that it can hand over to, directly or not, by name. */
function findTeam(first: Agent): Map<string, Agent> {
  const team = new Map<string, Agent>()
  const members = new Set([first])
  for (const member of members) {
    checkOptions('handoff()', agentSchema(), member)
    if (member.name === undefined) {
      throw new ConfigError('Every agent that hands over, or is handed to, needs a name. Pass one to createAgent().')
    }
    if (team.has(member.name)) {
      throw new ConfigError(`Two agents that are linked by handoffs are named "${member.name}". Rename one.`)
    }
    team.set(member.name, member)
    for (const tool of member.tools) {
      const handoff = ownExecutor(tool)?.handoff
      const target = handoff?.target()
      // `first` may be a copy from `withPlugins`, which shares its state with the agent that others hand back to.
      if (handoff && target?.state !== first.state) members.add(target as Agent)
    }
  }
  return team
}
