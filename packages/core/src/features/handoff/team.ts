import { definedParams, type Agent } from '../../define/agent/agent.ts'
import { ownExecutor } from '../../kernel/call/executor.ts'
import { enterAgent, type Scope } from '../../kernel/scope/scope.ts'
import type { Turn } from '../../kernel/state/types.ts'

/** The agents that a run's first agent can hand over to, itself included, by name. It has none without handoffs. */
export function teamOf(first: Agent): ReadonlyMap<string, Agent> | undefined {
  for (const tool of first.tools) {
    const handoff = ownExecutor(tool)?.handoff
    if (handoff) return handoff.findTeam(first)
  }
  return undefined
}

/** The scope of the team's agent with this name. The first agent's hooks, budget, output and step limit bind it too. */
export function scopeOfMember(root: Scope, name: string | undefined): Scope | undefined {
  if (name === undefined || name === root.agent.name) return root
  const scopes = (root.memo.members ??= new Map())
  const member = scopes.has(name) ? undefined : teamOf(root.agent)?.get(name)
  if (member) scopes.set(name, enterAgent(root, boundBy(root.agent, member), root.frame))
  return scopes.get(name)
}

function boundBy(first: Agent, member: Agent): Agent {
  const { output, maxToolIterations, params, addedPlugins = [] } = first['~config']
  const own = member['~config']
  return {
    ...member,
    // They share the thread's state, so tools and hooks that count on the first agent's defaults must still find them.
    state: { ...member.state, get: () => ({ ...first.state.get(), ...member.state.get() }) },
    '~config': {
      ...own,
      plugins: [...own.plugins, ...addedPlugins],
      output,
      maxToolIterations,
      params: definedParams({ ...own.params, outputSchema: params.outputSchema }),
    },
  }
}

/** Whether a turn may be carried on with `agent` as its first: it has the same name, or the turn was stored with none. */
export function belongsTo(turn: Turn | undefined, agent: Agent): boolean {
  return turn?.agent === undefined || turn.agent === agent.name
}
