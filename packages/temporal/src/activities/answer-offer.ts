import { PawlError, readThread, send, type Thread, type ThreadView } from 'pawl'
import { kindOf, newTurnIdOf } from '../inputs.ts'
import type { Delivery, Offer, OfferResult } from '../protocol.ts'
import { isPassing } from './failures.ts'
import type { WorkerSettings } from './worker-settings.ts'

const queue: OfferResult = { type: 'queue' }
const askAgain: OfferResult = { type: 'ask_again' }

/** Takes an input that waits behind a running turn and, if it should act at once, leaves it in the thread's inbox. */
export async function answerOffer(settings: WorkerSettings, offer: Offer): Promise<OfferResult> {
  const openThread = (): Promise<Thread> => settings.openThread(offer)
  const kind = kindOf(offer)
  try {
    if (kind === 'cancel') return await passCancel(offer, await openThread())
    if (kind === 'decision') return await passDecisions(offer, await openThread())
    if (kind === 'message' && offer.whileBusy === 'steer') return await steer(settings, offer, await openThread())
    if (offer.whileBusy === 'refuse') return await refuse(offer, await openThread())
    return queue
  } catch (error) {
    // When the input comes to be run, it fails in the same way, and its caller is told.
    if (error instanceof PawlError && !isPassing(error)) return queue
    throw error
  }
}

/** Whether `whileBusy: 'refuse'` applies to an input. A decision, or a message that the thread has, is never refused. */
export function isRefusedWhileBusy(delivery: Delivery, { turns }: ThreadView): boolean {
  const newTurnId = newTurnIdOf(delivery)
  return newTurnId !== undefined && !turns.some(({ turnId }) => turnId === newTurnId)
}

async function passCancel(offer: Offer, thread: Thread): Promise<OfferResult> {
  const turnId = turnToCancel(offer, await readThread(thread, { last: 1 }))
  if (turnId === undefined) return askAgain
  await send(thread, offer.input, { turnId })
  return { type: 'queue', turnId }
}

/** There is none while the turn that the cancel is meant for has yet to begin. */
function turnToCancel({ turnId: named, currentTurnId }: Offer, { turns: [last] }: ThreadView): string | undefined {
  if (named !== undefined) return named !== currentTurnId || named === last?.turnId ? named : undefined
  if (!last || last.status === 'done' || last.status === 'stopped') return undefined
  const isCurrent = last.status === 'running' || currentTurnId === undefined || currentTurnId === last.turnId
  return isCurrent ? last.turnId : undefined
}

async function passDecisions(
  { input, turnId, caller, whilePaused = 'keep' }: Offer,
  thread: Thread,
): Promise<OfferResult> {
  const { pending } = await readThread(thread, { last: 1 })
  const isForBackground = (decision: unknown): boolean =>
    pending.some(({ id, background }) => background && id === Object(decision).id)
  // Any other request may be cancelled by a message that was sent first, so its decision must keep its place.
  if (whilePaused === 'keep' || [input].flat().every(isForBackground)) await send(thread, input, { turnId, caller })
  return queue
}

async function steer({ agent, contextsOf }: WorkerSettings, offer: Offer, thread: Thread): Promise<OfferResult> {
  if ((await readThread(thread, { last: 1 })).status !== 'running') return askAgain
  const { input, caller, threadId } = offer
  const context = await (await contextsOf(threadId))(caller, { threadId })
  // Given the agent, `send` checks the message before it is stored. One that is blocked is blocked again in its turn.
  await send(thread, input, { turnId: newTurnIdOf(offer), whileBusy: 'steer', caller, agent, context })
  return queue
}

async function refuse(offer: Offer, thread: Thread): Promise<OfferResult> {
  const isRepeat = offer.turnId !== undefined && offer.turnId === offer.currentTurnId
  if (isRepeat || !isRefusedWhileBusy(offer, await readThread(thread))) return queue
  const message = 'The thread is running another input. Try again when that ends, or use whileBusy: "wait".'
  return { type: 'refuse', error: { code: 'thread_busy', message } }
}
