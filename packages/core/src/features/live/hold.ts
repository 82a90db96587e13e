import { markHandled } from '../../define/contracts/compose.ts'
import type { AgentEvent } from '../../define/contracts/events.ts'
import type { StepWords, Words } from '../../define/contracts/live.ts'
import { stop } from '../../define/contracts/stopper.ts'
import type { Thread } from '../../define/contracts/thread.ts'
import { deletedError } from '../../kernel/log/store.ts'
import type { Scope } from '../../kernel/scope/scope.ts'
import { announceEntries, announceWords, subscribe } from './subscribe.ts'
import { isBeingWritten } from './words.ts'

/** A run's side of Live: it gathers its words so far for others, and takes in their input as soon as it hears of any. */
export interface LiveRun {
  /** Sees each event that is on its way to the run's listeners. */
  observe(event: AgentEvent): void
  words(): Words
  close(): void
}

/** Begins once the run holds the lease. */
export function goLive(thread: Thread, { state, log, clock }: Scope): LiveRun {
  const { writer } = log
  let steps: StepWords[] = []
  let isOpen = true
  const words = (): Words => ({ writer, steps: (steps = steps.filter((step) => isBeingWritten(state, step))) })
  const subscription = subscribe(thread, { role: 'run', holder: () => writer, length: log.storedLength, words })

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
    observe(event) {
      const { turnId, path } = event
      if (event.type === 'step.start') {
        const step = { turnId, path, iteration: event.iteration, agent: event.agent, position: state.length }
        steps = [...words().steps.filter((other) => other.path !== path), { ...step, reasoning: '', text: '' }]
      } else if (event.type === 'text.delta' || event.type === 'reasoning.delta') {
        const step = steps.find((each) => each.path === path)
        if (step) step[event.type === 'text.delta' ? 'text' : 'reasoning'] += event.delta
        announceWords(thread.id, writer)
      }
    },
    close() {
      isOpen = false
      subscription.close()
    },
  }
}
