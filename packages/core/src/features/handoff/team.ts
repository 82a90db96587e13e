import type { Agent } from '../../define/agent/agent.ts'
import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { isUserMessage } from '../../define/contracts/items.ts'
import { defined } from '../../define/contracts/json.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { ownExecutor } from '../../kernel/call/executor.ts'
import { enterAgent, type Scope } from '../../kernel/scope/scope.ts'
import { turnNamed } from '../../kernel/state/inbox.ts'
import type { Call, ThreadState, Turn } from '../../kernel/state/types.ts'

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
  const scope = scopes.get(name)
  // The turn and its background are stopped and timed apart, and either may have been the first to ask.
  return scope && { ...scope, stopper: root.stopper, clock: root.clock }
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
      params: defined({ ...own.params, outputSchema: params.outputSchema }),
    },
  }
}

/** Whether a turn may be carried on with `agent` as its first: it has the same name, or the turn was stored with none. */
export function belongsTo(turn: Turn | undefined, agent: Agent): boolean {
  return turn?.agent === undefined || turn.agent === agent.name
}

/** The scope of the agent that made one of the root frame's calls, unless a deploy has renamed or removed it. */
export function scopeOfMaker(root: Scope, call: Call): Scope | undefined {
  return belongsTo(root.state.turns.get(call.turnId), root.agent) ? scopeOfMember(root, call.agent) : undefined
}

/** The agent that takes a new turn: whoever the conversation was last handed to, if the team still has it, or else `first`. */
export function nextInCharge(state: ThreadState, { rewind }: Message, first: Agent): Agent {
  const turn = rewind === undefined ? state.lastTurn : firstReplacedTurn(state, rewind)
  const step = turn?.root.steps.at(-1)
  const name = rewind === undefined ? (step?.open && step.handoff) || turn?.inCharge : turn?.firstInCharge
  return (name !== undefined && turn?.agent === first.name && teamOf(first)?.get(name)) || first
}

/** The turn whose place a rewind takes. One that waited in the inbox may find its target hidden, with turns before it. */
function firstReplacedTurn(state: ThreadState, turnId: string): Turn | undefined {
  const target = turnNamed(state, turnId)
  if (!target?.isRewound) return target
  const turns = [...state.turns.values()]
  const lastShown = turns.slice(0, turns.indexOf(target)).findLastIndex(({ isRewound }) => !isRewound)
  return turns[lastShown + 1]
}

/** The plugins whose `transformInput` has yet to see a message: the first agent's, and those of the agent in charge. */
export function screensLeft(
  { items, screenedFor, recorded }: Message,
  first: Agent,
  inCharge: Agent,
): AgentPlugin<any>[] {
  const hasInput = items.some((item) => !recorded || isUserMessage(item))
  if (!hasInput || screenedFor === (inCharge.name ?? '')) return []
  const own = first['~config'].plugins
  const added = inCharge['~config'].plugins.filter((plugin) => !own.includes(plugin))
  return [...(screenedFor === undefined ? own : []), ...added].filter((plugin) => plugin.transformInput)
}
