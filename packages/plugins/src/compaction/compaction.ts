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
import { isOverflow } from '../refusals.ts'
import { atLeast } from '../whole-number.ts'
import { ownInputTokens, withSummaryUsage } from './billing.ts'
import { createCompactor, throwIfSummariserFailed, type Compactor } from './compactor.ts'
import { tokenCounter } from './count-tokens.ts'
import { fit } from './fit.ts'
import { ledgerOf, type Ledger } from './ledger.ts'
import { createMeter } from './meter.ts'
import { restoredFor, withRestored } from './restore.ts'
import { leastRoom, makeRoom, splitSystem, type Layout } from './room.ts'
import { leastLimit } from './summarise.ts'
import { unloadSummarised } from './unload.ts'

/** The options of `compaction`. */
export interface CompactionOptions {
  /** Writes the summaries. It may be the agent's own runner, or a cheaper one. */
  runner: Runner
  /** The most input tokens of a request, instructions and tools included. Leave the model room for its answer. */
  maxTokens: number
  /** A tokenizer to use in place of the built-in estimate, which errs on the high side. */
  countTokens?: ((text: string) => number) | undefined
  /** The turns that a summary stands for are no longer read. With `false` they are, and stay in `ctx.history`. */
  unload?: boolean | undefined
}

/** How many compactions a request has passed. A parent's and its sub-agent's own share one state. `replayRunner` reads it too. */
const passed = Symbol.for('pawl.compaction')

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
    unload: v.optional(v.boolean()),
  })
  checkOptions('compaction()', schema, options)
  const { runner, maxTokens, countTokens, unload = true } = options
  const meter = createMeter(tokenCounter(countTokens, maxTokens))

  return {
    name: 'compaction',
    async wrapRunner(request: RunnerContext & { [passed]?: number }, next, ctx) {
      throwIfSummariserFailed(request)
      const depth = request[passed] ?? 0
      const ledger = ledgerOf(ctx, depth)
      const limit = Math.floor(maxTokens / (ledger.get('scale') ?? 1))
      const [, history] = splitSystem(request.items)
      const compactor = createCompactor(request, history, { runner, meter, ledger, limit, warn: ctx.warn })

      /** Fits the history beside what is restored of it. A new summary may add to that, and is then fitted again. */
      async function fitRequest(): Promise<Layout & { room: number; shown: readonly Item[]; restored: Item[] }> {
        const restoredNow = (): Item[] =>
          restoredFor(request, compactor.items.slice(compactor.summary?.covered), ctx.state)
        const restored = restoredNow()
        const items = withRestored(restored, request.items)
        const layout = makeRoom({ ...request, items }, ctx, meter, { limit, maxTokens })
        const { tools, fixed } = layout
        // A provider's count of one request is too rough a guide to refuse another by.
        const room = Math.max(limit - fixed, Math.min(maxTokens - fixed, leastRoomAfterOverflow))
        const isHopeless = room < leastRoom && meter.items(history) > room
        const shown = isHopeless ? undefined : await fit(compactor, room, room < leastRoom ? Infinity : room)
        if (!shown) {
          throw new ConfigError(
            `compaction(): the instructions and ${tools.length} tools take about ${fixed} tokens, which leaves ` +
              `too little of maxTokens (${maxTokens}) for the conversation. Raise it, or send fewer tools.`,
          )
        }
        return restoredNow().every((item) => restored.includes(item))
          ? { ...layout, room, shown, restored }
          : fitRequest()
      }

      const { tools, system, fixed, room, shown, restored } = await fitRequest()
      return halvingOnOverflow(compactor, shown, room, async (items) => {
        const lostToOverflow = restoredFor(request, items, ctx.state).filter((item) => !restored.includes(item))
        const shortened = { ...request, tools, items: system.concat(lostToOverflow, items), [passed]: depth + 1 }
        const result = await next(shortened)
        calibrate(ledger, fixed + meter.items(lostToOverflow) + meter.items(items), ownInputTokens(result), maxTokens)
        if (unload && depth === 0 && result.finishReason !== 'filtered') unloadSummarised(compactor, ledger, ctx)
        return withSummaryUsage(result, ledger)
      })
    },
  }
}

/** Sends the history that was fitted, and then half as much each time the model finds it too long. */
async function halvingOnOverflow(
  compactor: Compactor,
  shown: readonly Item[],
  room: number,
  send: (items: readonly Item[]) => Promise<RunnerResult>,
): Promise<RunnerResult> {
  const { meter } = compactor
  for (let overflows = 0; ; overflows++) {
    try {
      return await send(shown)
    } catch (error) {
      if (!isOverflow(error) || overflows === maxOverflows) throw error
      const { summary } = compactor
      const size = meter.items(shown)
      room = Math.min(room, Math.max(size / 2, leastRoomAfterOverflow))
      const shorter = await fit(compactor, room, size / 2)
      if (!shorter || (compactor.summary === summary && meter.items(shorter) >= size)) throw error
      compactor.warn({
        code: 'context_overflow',
        message:
          'compaction(): the model refused a request within maxTokens as too long, so it was shown less. Lower maxTokens.',
      })
      shown = shorter
    }
  }
}

/** Learns from a provider that counts more than the meter. In a small request, that is only its fixed overhead. */
function calibrate(ledger: Ledger, measured: number, reported: number, maxTokens: number): void {
  if (reported < maxTokens / 8) return
  const scale = Math.min(Math.max(Math.ceil((reported / measured) * 10) / 10, 1), 4)
  if (scale !== (ledger.get('scale') ?? 1)) ledger.set({ scale })
}
