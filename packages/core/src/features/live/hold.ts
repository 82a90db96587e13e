import { markHandled } from '../../define/contracts/compose.ts'
import type { StepWords, Subscriber, Words } from '../../define/contracts/live.ts'
import { stop } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { deletedError } from '../../kernel/log/store.ts'
import type { Scope } from '../../kernel/scope/scope.ts'
import { announceWords, subscribe } from './subscribe.ts'
import { isBeingWritten } from './words.ts'

/** A run's side of Live: it gathers its words so far for others, and takes in their input as soon as it hears of any. */
export interface LiveRun {
  /** An agent begins a step, or begins it again. */
  beginStep(step: StepWords): void
  /** Call it just before adding to a step's words. */
  willWrite(): void
  /** The step that the root agent is writing. */
  rootStep(): StepWords | undefined
  /** Whether a Stop may have been stored so long ago that the newest words are too late to keep. */
  mayHaveMissedStop(): boolean
  /** Takes back the words that came too long after a Stop, which was sent at this time by its sender's clock. */
  cutAfter(stoppedAt: number): void
  close(): void
}

/** The root agent's step just before a change. Holding its text would keep alive each whole copy that a watch makes. */
interface Moment {
  at: number
  step: StepWords | undefined
  length: number | undefined
}

/** For how long after a Stop words are still kept. The rest of a second allows for a sender whose clock is ahead. */
const stopMarginMs = 800

/** Begins once the run holds the lease. */
export function goLive(thread: Thread, { state, log, clock }: Scope): LiveRun {
  const { writer } = log
  let steps: StepWords[] = []
  /** Each moment at which a Stop may have been missed, which is never while ticks are on time. */
  const earlier: Moment[] = []
  let isOpen = true
  const words = (): Words => ({ writer, steps: (steps = steps.filter((step) => isBeingWritten(state, step))) })
  const rootStep = (): StepWords | undefined => words().steps.find(({ path }) => path.length === 0)
  const subscriber: Subscriber = { role: 'run', holder: () => writer, length: log.storedLength, words }
  const subscription = subscribe(thread, subscriber)
  const checkedAt = (): number => Math.max(log.checkedAt, subscriber.checkedAt ?? 0)
  const mayHaveMissedStop = (): boolean => Date.now() > checkedAt() + stopMarginMs

  function willWrite(): void {
    if (mayHaveMissedStop()) {
      const step = rootStep()
      earlier.push({ at: Date.now(), step, length: step?.text.length })
    } else earlier.length = 0
    announceWords(thread.id, writer)
  }

  async function followHints(): Promise<void> {
    while (isOpen) {
      const { hasEntries, hasShrunk } = await subscription.next()
      if (hasShrunk) return stop(clock.runStopper, deletedError())
      if (hasEntries) await log.catchUp()
    }
  }
  markHandled(followHints())

  return {
    rootStep,
    mayHaveMissedStop,
    willWrite,
    beginStep(step) {
      willWrite()
      steps = [...words().steps.filter(({ path }) => path !== step.path), step]
    },
    cutAfter(stoppedAt) {
      // The Stop was not there at the last look, however far behind its sender's clock is.
      const limit = Math.max(stoppedAt, checkedAt()) + stopMarginMs
      const { at, step, length } = earlier.splice(0).find(({ at }) => at > limit) ?? {}
      // Only the root agent's text outlives a Stop.
      if (at) steps = step ? [{ ...step, reasoning: '', text: step.text.slice(0, length) }] : []
    },
    close() {
      isOpen = false
      subscription.close()
    },
  }
}
