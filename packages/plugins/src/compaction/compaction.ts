import {
  checkOptions,
  ConfigError,
  type AgentPlugin,
  type Item,
  type Runner,
  type RunnerContext,
  type RunnerResult,
} from 'pawl'
import * as v from 'valibot'
import { atLeast } from '../whole-number.ts'
import { fit, type Compactor } from './fit.ts'
import { ledgerOf, withOwed, type Ledger } from './ledger.ts'
import { createMeter, estimateTokens, type CountTokens } from './meter.ts'
import { isOverflow, leastLimit, type Summariser } from './summarise.ts'
import { locate } from './summary.ts'

/** The options of `compaction`. */
export interface CompactionOptions {
  /** Writes the summaries. It may be the agent's own runner, or a cheaper one. */
  runner: Runner
  /** The most input tokens of a request, instructions and tools included. Leave the model room for its answer. */
  maxTokens: number
  /** A tokenizer to use in place of the built-in estimate, which errs on the high side. */
  countTokens?: ((text: string) => number) | undefined
}

/** How many compactions a request has passed. A parent's and its sub-agent's own share one state. */
const passed = Symbol.for('pawl.compaction')

const leastRoom = 120
const leastRoomAfterOverflow = 500
const maxOverflows = 5

/**
 * Keeps every request within `maxTokens` by showing the model a summary in place of older history, in sub-agents too.
 * A summary is made once and kept in the thread's state. The log is not changed.
 */
export function compaction(options: CompactionOptions): AgentPlugin {
  const schema = v.strictObject({
    runner: v.function(),
    maxTokens: atLeast(leastLimit),
    countTokens: v.optional(v.function()),
  })
  checkOptions('compaction()', schema, options)
  const { runner, maxTokens, countTokens } = options
  const meter = createMeter(countTokens ? checked(countTokens) : estimateTokens)

  return {
    name: 'compaction',
    async wrapRunner(request: RunnerContext & { [passed]?: number }, next, ctx) {
      const depth = request[passed] ?? 0
      const ledger = ledgerOf(ctx, depth)
      const limit = Math.floor(maxTokens / (ledger.get('scale') ?? 1))
      const [system, items] = splitSystem(request.items)
      const fixed = meter.preamble(request) + meter.items(system)
      const { call, save } = billed(runner, request, ledger)
      const compactor: Compactor = {
        items,
        meter,
        summary: locate(ledger.get('summary'), items),
        summariser: { call, count: meter.text, limit: Math.max(limit, leastLimit) },
        save,
      }

      // A provider's count of one request is too rough a guide to refuse another by.
      let room = Math.max(limit - fixed, Math.min(maxTokens - fixed, leastRoomAfterOverflow))
      const isHopeless = room < leastRoom && meter.items(items) > room
      let shown = isHopeless ? undefined : await fit(compactor, room, room < leastRoom ? Infinity : room)
      if (!shown) {
        throw new ConfigError(
          `compaction(): the instructions and ${request.tools.length} tools take about ${fixed} tokens, which leaves ` +
            `too little of maxTokens (${maxTokens}) for the conversation. Raise it, or send fewer tools.`,
        )
      }

      for (let overflows = 0; ; overflows++) {
        const size: number = meter.items(shown)
        const shortened = { ...request, items: system.concat(shown), [passed]: depth + 1 }
        try {
          const result = await next(shortened)
          calibrate(ledger, fixed + size, result.usage?.inputTokens ?? 0, maxTokens)
          if (!ledger.get('usage')) return result
          const usage = withOwed(ledger, [result])
          ledger.set({ usage: undefined })
          return { ...result, usage }
        } catch (error) {
          if (!isOverflow(error) || overflows === maxOverflows) throw error
          const { summary } = compactor
          room = Math.min(room, Math.max(size / 2, leastRoomAfterOverflow))
          shown = await fit(compactor, room, size / 2)
          if (!shown || (compactor.summary === summary && meter.items(shown) >= size)) throw error
        }
      }
    },
  }
}

/** System messages that open a history are instructions, and are never summarised. */
function splitSystem(items: readonly Item[]): [Item[], Item[]] {
  const end = items.findIndex((item) => item.type !== 'message' || item.role !== 'system')
  return end < 0 ? [[...items], []] : [items.slice(0, end), items.slice(end)]
}

/** The usage waits in the state, so that it is still reported if the agent's own call fails and the turn resumes. */
function billed(
  runner: Runner,
  { signal, turnId }: RunnerContext,
  ledger: Ledger,
): Pick<Summariser, 'call'> & Pick<Compactor, 'save'> {
  const unsaved: RunnerResult[] = []
  return {
    async call(prompt) {
      signal.throwIfAborted()
      const result = await runner({ ...prompt, tools: [], params: {}, signal, turnId, emit() {} })
      unsaved.push(result)
      return result
    },
    save(summary) {
      signal.throwIfAborted()
      if (unsaved.length > 0 || summary) {
        ledger.set({ ...(summary && { summary }), usage: withOwed(ledger, unsaved.splice(0)) })
      }
    },
  }
}

/** Learns from a provider that counts more than the meter. In a small request, that is only its fixed overhead. */
function calibrate(ledger: Ledger, measured: number, reported: number, maxTokens: number): void {
  if (reported < maxTokens / 8) return
  const scale = Math.min(Math.max(Math.ceil((reported / measured) * 10) / 10, 1), 4)
  if (scale !== (ledger.get('scale') ?? 1)) ledger.set({ scale })
}

function checked(countTokens: CountTokens): CountTokens {
  return (text) => {
    const count = countTokens(text)
    if (Number.isFinite(count) && count >= 0) return count
    throw new ConfigError('compaction(): countTokens must return a number of tokens at once, not a promise or a list.')
  }
}
