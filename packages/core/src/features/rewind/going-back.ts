import { ConfigError } from '../../define/contracts/errors.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { callsWithEffects, cancellationOf, describeEffect } from '../../kernel/state/closing.ts'
import type { Fact } from '../../kernel/state/entries.ts'
import { turnNamed } from '../../kernel/state/inbox.ts'
import { callsOf, isOpenInBackground, turnsFrom } from '../../kernel/state/tree.ts'
import type { ThreadState, Turn } from '../../kernel/state/types.ts'

/** The most effects of rewound turns that the model is told of, and how much of each call's arguments. */
const maxEffectsListed = 50
const maxArgumentsShown = 200

/** Throws unless the thread has what `rewind()` or `regenerate()` goes back to. */
export function checkGoingBack(state: ThreadState, { rewind, regenerate }: Message): void {
  if (regenerate && !state.lastTurn)
    throw new ConfigError('regenerate(): the thread has no answer yet. Send a message.')
  const target = rewind === undefined ? undefined : turnNamed(state, rewind)
  if (rewind === undefined || (target && !target.isRewound)) return
  const problem = target ? 'has been rewound already' : 'is not in the thread'
  throw new ConfigError(`rewind(): the turn "${rewind}" ${problem}. Pass the turnId of one that readThread() shows.`)
}

/** What a rewind to `target` cancels in the background, and what it adds to the entry of the turn that it begins. */
export function goingBackTo(
  state: ThreadState,
  target: Turn,
  message: Message,
): { cancellations: Fact[]; fields: Partial<Fact<'turn'>> } {
  const calls = turnsFrom(state, target).flatMap(({ root }) => callsOf(root))
  const inBackground = calls.filter(isOpenInBackground)
  const effects = calls.flatMap(callsWithEffects).map((call) => describeEffect(call, maxArgumentsShown))
  const listed = effects.slice(-maxEffectsListed).join('; ')
  const note = `The user went back and replaced the rest of the conversation. These calls had been made in it, and their effects stand: ${listed}.`
  return {
    cancellations: inBackground.flatMap((call) => cancellationOf(call, 'the conversation was rewound')),
    fields: { rewind: message.rewind, ...withEarlierMessages(target, message), ...(effects.length > 0 && { note }) },
  }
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
