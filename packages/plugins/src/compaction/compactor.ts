import type { Item, Runner, RunnerContext, RunnerResult, Warning } from 'pawl'
import { addToBill } from './billing.ts'
import { endOfAnsweredTurns } from './cuts.ts'
import type { Kept, Ledger } from './ledger.ts'
import type { Meter } from './meter.ts'
import { leastLimit, type Summariser } from './summarise.ts'
import { locate, type Summary } from './summary.ts'
import { summaryIn } from './summary-message.ts'

/** One model call's history, and what it takes to shorten it. */
export interface Compactor {
  items: readonly Item[]
  summary: Summary | undefined
  meter: Meter
  summariser: Summariser
  warn(warning: Warning): void
  /** Adopts a new summary, and stores it with what it cost. */
  saveSummary(summary: Summary): void
  /** Stores what a failed summary cost, and that it failed. */
  saveFailure(error: unknown): void
}

/** Marks a request for a summary, so that `replayRunner` does not look for it in its recording. */
const summaryRequestKey = /* @__PURE__ */ Symbol.for('pawl.summaryRequest')

/** The summariser's last failure in each run, by the run's signal. */
const failures = new WeakMap<AbortSignal, { items: readonly Item[]; error: unknown }>()

/**
 * After an error the core may try again without the messages of failed turns, and drops them for good if that works.
 * Such a history may need no summary, so a broken summariser would cost messages that the model never refused.
 */
export function throwIfSummariserFailed({ signal, items }: RunnerContext): void {
  const failure = failures.get(signal)
  if (failure && failure.items !== items) throw failure.error
  failures.delete(signal)
}

/** The compactor of a request's history. It starts from the summary that the thread has. */
export function createCompactor(
  request: RunnerContext,
  history: readonly Item[],
  {
    runner,
    meter,
    ledger,
    limit,
    warn,
  }: Pick<Compactor, 'meter' | 'warn'> & { runner: Runner; ledger: Ledger; limit: number },
): Compactor {
  const { signal, threadId, turnId } = request
  const unloaded = summaryIn(history[0])
  const items = unloaded ? history.slice(1) : history
  const unbilled: RunnerResult[] = []
  const failedTurn = ledger.get('failedTurn')

  function save(fields: Partial<Kept>): void {
    signal.throwIfAborted()
    ledger.set({ ...fields, ...addToBill(ledger, unbilled.splice(0)) })
  }

  const compactor: Compactor = {
    items,
    meter,
    warn,
    summary: locate(ledger.get('summary'), ledger.get('spare'), items) ?? unloaded,
    summariser: {
      count: meter.text,
      warn,
      limit: Math.max(limit, leastLimit),
      failedEarlierTurn: failedTurn !== undefined && failedTurn !== turnId,
      async call(prompt) {
        signal.throwIfAborted()
        const marked = { ...prompt, [summaryRequestKey]: true }
        const result = await runner({ ...marked, tools: [], params: {}, signal, threadId, turnId, emit() {} })
        unbilled.push(result)
        return result
      },
    },
    saveSummary(summary) {
      const previous = compactor.summary
      const answered = endOfAnsweredTurns(items)
      const needsSpare = previous && previous.covered > 0 && previous.covered <= answered && summary.covered > answered
      const hasRecovered = failedTurn && !compactor.summariser.isUnable
      save({ summary, ...(needsSpare && { spare: previous }), ...(hasRecovered && { failedTurn: undefined }) })
      compactor.summary = summary
    },
    saveFailure(error) {
      failures.set(signal, { items: request.items, error })
      save({ failedTurn: failedTurn ?? turnId })
    },
  }
  return compactor
}
