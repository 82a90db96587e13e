import { markHandled } from '../../define/contracts/compose.ts'
import type { StepWords, Subscriber, Words } from '../../define/contracts/live.ts'
import { stop } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { deletedError } from '../../kernel/log/store.ts'
import type { Scope } from '../../kernel/scope/scope.ts'
import { announceEntries, announceWords, subscribe } from './subscribe.ts'
import { isBeingWritten } from './words.ts'

/** A run's side of Live: it gathers its words so far for others, and takes in their input as soon as it hears of any. */
export interface LiveRun {
  /** An agent begins a step, or begins it again. */
  beginStep(step: StepWords): void
  /** Call it just before adding to a step's words. */
  willWrite(step: StepWords): void
  words(): Words
  /** Whether a Stop may have been stored so long ago that the newest words are too late to keep. */
  mayHaveMissedStop(): boolean
  /** Takes back the words that came too long after a Stop, which was sent at this time by its sender's clock. */
  cutAfter(stoppedAt: number): void
  close(): void
}

/** For how long after a Stop words are still kept. The rest of a second allows for a sender whose clock is ahead. */
const stopMarginMs = 800

/** Begins once the run holds the lease. */
export function goLive(thread: Thread, { state, log, clock }: Scope): LiveRun {
  const { writer } = log
  let steps: StepWords[] = []
  /** What the steps had at each moment at which a Stop may have been missed, which is never while ticks are on time. */
  const earlier: { at: number; step: StepWords; text: string; reasoning: string }[] = []
  let isOpen = true
  const words = (): Words => ({ writer, steps: (steps = steps.filter((step) => isBeingWritten(state, step))) })
  const subscriber: Subscriber = { role: 'run', holder: () => writer, length: log.storedLength, words }
  const subscription = subscribe(thread, subscriber)
  const checkedAt = (): number => Math.max(log.checkedAt, subscriber.checkedAt ?? 0)
  const mayHaveMissedStop = (): boolean => Date.now() > checkedAt() + stopMarginMs

  async function followHints(): Promise<void> {
    while (isOpen) {
      const { hasEntries, hasShrunk } = await subscription.next()
      if (hasShrunk) return stop(clock.runStopper, deletedError())
      const length = log.storedLength()
      if (hasEntries && isOpen) await log.catchUp()
      if (log.storedLength() > length) announceEntries(thread.id, writer)
    }
  }
  markHandled(followHints())

  return {
    words,
    mayHaveMissedStop,
    beginStep(step) {
      steps = [...words().steps.filter(({ path }) => path !== step.path), step]
    },
    willWrite(step) {
      if (mayHaveMissedStop()) earlier.push({ at: Date.now(), step, text: step.text, reasoning: step.reasoning })
      announceWords(thread.id, writer)
    },
    cutAfter(stoppedAt) {
      // The Stop was not there at the last look, however far behind its sender's clock is.
      const limit = Math.max(stoppedAt, checkedAt()) + stopMarginMs
      for (const { at, step, text, reasoning } of earlier.splice(0).reverse()) {
        if (at > limit) Object.assign(step, { text, reasoning })
      }
    },
    close() {
      isOpen = false
      subscription.close()
    },
  }
}
