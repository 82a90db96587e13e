import type { Agent } from '../../define/agent/agent.ts'
import { ConfigError } from '../../define/contracts/errors.ts'
import type { Decision } from '../../define/contracts/input.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { belongsTo, teamOf } from '../../features/handoff/team.ts'
import { backgroundCalls } from '../state/background.ts'
import { turnNamed } from '../state/inbox.ts'
import { isBackgroundTurn } from '../state/status.ts'
import { findRequest } from '../state/tree.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import type { Opening } from './opening.ts'

/** Throws if an opening would have `agent` carry on the work of another. Their tools may share names and differ. */
export function checkAgentNames(
  state: ThreadState,
  { turn, begins }: Opening,
  decisions: readonly Decision[],
  agent: Agent,
): void {
  const team = teamOf(agent)
  const decidedCalls = decisions.flatMap(({ id }) => findRequest(state, id)?.call ?? []).filter(({ result }) => !result)
  const carriedOn = [turn?.end ? undefined : turn, ...decidedCalls.map(({ turnId }) => state.turns.get(turnId))]
  const isForBackground = begins && isBackgroundTurn(begins)
  const makers = isForBackground ? backgroundCalls(state).map(({ turnId }) => state.turns.get(turnId)) : []
  if (!makers.some((maker) => belongsTo(maker, agent))) carriedOn.push(...makers)

  const foreign = carriedOn.find((each) => !belongsTo(each, agent))
  if (foreign) {
    const given = agent.name === undefined ? 'one without a name' : `"${agent.name}"`
    throw new ConfigError(
      `The turn was begun with the agent "${foreign.agent}", and this is ${given}. Carry it on with the same agent.`,
    )
  }
  const inCharge = turn?.end ? undefined : turn?.inCharge
  if (inCharge !== undefined && inCharge !== agent.name && !team?.has(inCharge)) {
    throw new ConfigError(
      `The turn was handed over to "${inCharge}", which no handoff leads to now. Restore it, or send a new message.`,
    )
  }
}

/** The agent that takes a new turn: whoever the conversation was last handed to, if the team still has it, or else `first`. */
export function nextInCharge(state: ThreadState, { rewind }: Message, first: Agent): Agent {
  const turn = rewind === undefined ? state.lastTurn : firstReplacedTurn(state, rewind)
  const name = rewind === undefined ? (turn?.root.steps.at(-1)?.handoff ?? turn?.inCharge) : turn?.firstInCharge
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
