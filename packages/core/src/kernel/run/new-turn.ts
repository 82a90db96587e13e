import type { Agent } from '../../define/agent/agent.ts'
import { ConfigError, ThreadPausedError } from '../../define/contracts/errors.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import type { Fact } from '../log/entries.ts'
import { decide } from '../loop/decide.ts'
import { toBackground } from '../state/background.ts'
import { callsWithEffects, cancellationOf, cancellations, describeEffect } from '../state/closing.ts'
import { isCancelRequested, turnNamed } from '../state/inbox.ts'
import { hasFailedForGood, isBackgroundTurn, isHalted, isWaiting } from '../state/status.ts'
import { callsOf, openCalls, turnsFrom, unfinishedTurn } from '../state/tree.ts'
import type { ThreadState, Turn } from '../state/types.ts'
import { pendingIn } from '../state/views.ts'
import { nextInCharge } from './agent-names.ts'
import type { Opening } from './opening.ts'
import type { RunOptions } from './options.ts'

/** The most effects of rewound turns that the model is told of, and how much of each call's arguments. */
const maxEffectsListed = 50
const maxArgumentsShown = 200

/** The facts that begin a turn, after those that close the unfinished one. Throws if the message is refused. */
export function beginningFacts(
  state: ThreadState,
  { turnId, message, sent }: NonNullable<Opening['begins']>,
  agent: Agent,
  whilePaused: RunOptions['whilePaused'],
): Fact[] {
  const { items: input, rewind, regenerate, transformed } = message
  // A sent message was checked when it was stored. If its turn has been rewound since, it goes back to the same place.
  if (!sent) checkGoingBack(state, message)
  const keepsByDefault = !!sent || state.inbox.some(({ decision }) => decision)
  const policy = whilePaused ?? (keepsByDefault ? 'keep' : 'cancel')
  const begin: Fact<'turn'> = { type: 'turn', turnId, input }
  if (transformed) begin.transformed = true
  if (agent.name !== undefined) begin.agent = agent.name
  const inCharge = nextInCharge(state, message, agent)
  if (inCharge !== agent) begin.inCharge = inCharge.name

  const target = rewind === undefined ? undefined : turnNamed(state, rewind)
  if (target) return rewindFacts(state, target, { ...begin, rewind, ...withEarlierMessages(target, message) })
  if (policy === 'refuse' && !isBackgroundTurn({ message })) refuseToCancel(state, agent)
  return [...closingFacts(state, policy === 'keep'), { ...begin, ...(regenerate && { regenerate }) }]
}

/** Throws unless the thread has what `rewind()` or `regenerate()` goes back to. */
export function checkGoingBack(state: ThreadState, { rewind, regenerate }: Message): void {
  if (regenerate && !state.lastTurn)
    throw new ConfigError('regenerate(): the thread has no answer yet. Send a message.')
  const target = rewind === undefined ? undefined : turnNamed(state, rewind)
  if (rewind === undefined || (target && !target.isRewound)) return
  const problem = target ? 'has been rewound already' : 'is not in the thread'
  throw new ConfigError(`rewind(): the turn "${rewind}" ${problem}. Pass the turnId of one that readThread() shows.`)
}

/** The facts that end a turn as `cancelled`. `why` completes "Cancelled because". */
export function cancellingFacts({ root }: Turn, why: string): Fact[] {
  return [...cancellations(root, why), { type: 'end', stopped: 'cancelled' }]
}

function closingFacts(state: ThreadState, keepsCalls: boolean): Fact[] {
  const turn = unfinishedTurn(state)
  if (!turn) return []
  if (isCancelRequested(state)) return cancellingFacts(turn, 'the turn was stopped')
  if (!keepsCalls || isHalted(state, turn)) return cancellingFacts(turn, 'a new message came')
  return [...toBackground(state, openCalls(turn.root), isWaiting(state, turn)), { type: 'end', stopped: 'superseded' }]
}

/** Going back to a message that joined a turn hides that whole turn, so the messages before it are given again. */
function withEarlierMessages({ id, root, isRewound }: Turn, { items, rewind }: Message): Partial<Fact<'turn'>> {
  if (id === rewind || isRewound) return {}
  const joined = root.interjections?.filter(({ turnId }) => turnId !== undefined) ?? []
  const earlier = joined.slice(
    0,
    joined.findIndex(({ turnId }) => turnId === rewind),
  )
  return { input: [...root.input, ...earlier.flatMap((each) => each.items), ...items], transformed: true }
}

function rewindFacts(state: ThreadState, target: Turn, begin: Fact<'turn'>): Fact[] {
  const hidden = turnsFrom(state, target)
  const calls = hidden.flatMap(({ root }) => callsOf(root))
  const inBackground = calls.filter(({ background, result }) => background && !result)
  const effects = calls.flatMap(callsWithEffects).map((call) => describeEffect(call, maxArgumentsShown))
  const listed = effects.slice(-maxEffectsListed).join('; ')
  const note = `The user went back and replaced the rest of the conversation. These calls had been made in it, and their effects stand: ${listed}.`
  return [
    ...inBackground.flatMap((call) => cancellationOf(call, 'the conversation was rewound')),
    ...closingFacts(state, false),
    { ...begin, ...(effects.length > 0 && { note }) },
  ]
}

/** For `whilePaused: 'refuse'`: throws if a new turn would close one that can still go on. */
function refuseToCancel(state: ThreadState, agent: Agent): void {
  const turn = unfinishedTurn(state)
  if (!turn || !canGoOn(state, turn, agent)) return
  throw new ThreadPausedError('The last turn is unfinished. Decide its pending requests, or resume() it, first.')
}

function canGoOn(state: ThreadState, turn: Turn, agent: Agent): boolean {
  if (isCancelRequested(state)) return false
  // A decision counts as progress, so a turn with an open request always has a way on.
  if (pendingIn(turn.root).length > 0) return true
  if (hasFailedForGood(state, turn)) return false
  // A thread from the first release does not say why a turn failed.
  const { type } = decide(turn.root, { maxToolIterations: agent['~config'].maxToolIterations })
  return type !== 'exceed_iterations' && !(type === 'read_output' && turn.root.repairedStep !== undefined)
}
