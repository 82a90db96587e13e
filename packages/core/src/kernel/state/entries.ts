import * as v from 'valibot'
import { messageOf, StorageError, type PawlError, type RunnerError } from '../../define/contracts/errors.ts'
import { decisionSchema } from '../../define/contracts/input.ts'
import { dataPartFields, itemSchema, toolResultSchema } from '../../define/contracts/items.ts'
import { defined } from '../../define/contracts/json.ts'
import { anyObject, byType, describeMismatch, once, recordOf, wholeNumber } from '../../define/contracts/options.ts'
import { finishReasons } from '../../define/contracts/runner.ts'
import type { StatePatch } from '../../define/contracts/state.ts'
import type { Entry } from '../../define/contracts/thread.ts'
import { usageSchema } from '../../define/contracts/usage.ts'

/** The version of the stored format. This release writes it, and reads it and every version before it. */
export const newestVersion = 3

/** The fields of each type of entry. `docs/format.md` says what they mean. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- `Fact` is inferred from it
function fieldsByType() {
  const text = v.string()
  const number = v.number()
  const mark = v.optional(v.literal(true))
  const items = v.array(itemSchema())
  const patch = anyObject() as v.GenericSchema<unknown, StatePatch>
  const appends = v.optional(v.array(text))
  const usage = usageSchema(v.object)
  // The id of the call whose sub-agent the entry belongs to. The root agent's entries have none.
  const parent = v.optional(text)
  const error = v.object({ code: text, message: text, retryable: v.boolean(), retryAfterMs: v.optional(number) })

  const optionalText = v.optional(text)
  const count = v.optional(number)
  const usageByModel = v.optional(recordOf(usage))
  const origin = { rewind: optionalText, regenerate: mark, recorded: mark, transformed: mark, caller: optionalText }
  const warning = { code: text, message: text }

  return {
    input: {
      id: text,
      turnId: optionalText,
      message: v.optional(
        v.object({ items, ...origin, screenedFor: optionalText, warnings: v.optional(v.array(v.object(warning))) }),
      ),
      decision: v.optional(decisionSchema()),
      cancel: mark,
      waiter: v.optional(v.object({ leaseMs: number, until: count })),
      steers: optionalText,
    },
    withdraw: { id: text, problem: optionalText },
    try: { id: text, error: v.optional(error) },
    lease: { until: number, overtakes: v.optional(v.array(text)) },
    release: { deadline: mark, error: v.optional(error), partialText: optionalText },
    turn: {
      turnId: text,
      input: items,
      ...origin,
      background: mark,
      note: optionalText,
      agent: optionalText,
      inCharge: optionalText,
    },
    join: { turnId: text, input: items, transformed: mark },
    step: {
      parent,
      items,
      finishReason: v.picklist(finishReasons),
      usage,
      agent: optionalText,
      model: optionalText,
      provider: optionalText,
      // Formats 1 and 2 keep this beside `usage`.
      cacheWriteTokens: count,
      otherModels: usageByModel,
      ownTools: v.optional(v.array(text)),
      leftOut: v.optional(v.array(v.array(number))),
    },
    spend: { parent, usageByModel: recordOf(usage) },
    unload: { parent, upTo: number, summary: text },
    checkpoint: { position: count, layout: count, data: optionalText, digest: count },
    warning: { path: v.array(text), ...warning },
    repair: { parent, text },
    state: { parent, patch, appends },
    ask: {
      callId: text,
      id: text,
      kind: v.picklist(['approval', 'answer']),
      input: v.unknown(),
      expiresAt: v.optional(number),
      client: mark,
    },
    data: { ...dataPartFields(), callId: text, id: text },
    decision: { decision: decisionSchema(), sentAt: count },
    start: { callId: text, idempotent: mark, readOnly: mark },
    unstart: { callId: text },
    postpone: { callId: text, retryAt: v.number() },
    child: { callId: text, input: items, keptAs: optionalText, inherits: mark },
    durable: { callId: text },
    call: { parent: text, key: text, id: text, name: text, arguments: text, wakeAt: count },
    result: {
      item: toolResultSchema(),
      patch: v.optional(patch),
      appends,
      cache: mark,
      usageByModel,
      handoff: optionalText,
    },
    background: { callId: text, begins: mark, waiting: mark, retry: v.optional(v.object({ afterMs: count })) },
    deliver: { callId: text, id: text },
    fork: {},
    end: { stopped: optionalText, partialText: optionalText, cutShort: mark },
  }
}

type FieldsByType = ReturnType<typeof fieldsByType>
type Parsed<Fields> = Fields extends v.ObjectEntries ? v.InferOutput<v.ObjectSchema<Fields, undefined>> : never

/** The types of entry. */
export type EntryType = keyof FieldsByType

/** What an entry records. */
export type Fact<Type extends EntryType = EntryType> = {
  [Each in Type]: { type: Each } & Parsed<FieldsByType[Each]>
}[Type]

/** A fact as it is stored: with its format version, the id of the call that wrote it, and that writer's clock. */
export type LogEntry<Type extends EntryType = EntryType> = Fact<Type> & { v: number; writer: string; at: number }

/** Checks an entry that comes from a store. It drops unknown fields, so that a later release can add some. */
const entrySchema = once(() => {
  const stamp = { v: wholeNumber(1), type: v.string(), writer: v.string(), at: v.number() }
  const schemas = Object.entries(fieldsByType()).map(([type, fields]) => [type, v.object({ ...stamp, ...fields })])
  return byType(Object.fromEntries(schemas)) as v.GenericSchema<unknown, LogEntry>
})

/** Whether an entry is one that anybody may write. All others come from the holder of the lease. */
export function isFromSender({ type }: { type: string }): boolean {
  return type === 'input' || type === 'withdraw' || type === 'try'
}

/** A fact as an entry. Some stores refuse a field that is `undefined`. */
export function stamp(fact: Fact, writer: string): LogEntry {
  return { v: newestVersion, ...defined(fact), writer, at: Date.now() }
}

/** Checks a stored entry and gives it to `use`. If either refuses it, the error says which entry is damaged. */
export function useEntry(stored: Entry, position: number, use: (entry: LogEntry) => void): void {
  if (stored?.v > newestVersion) {
    const message = `Entry ${position} of the thread has format version ${stored.v}, from a newer Pawl. Upgrade Pawl.`
    throw new StorageError(message, { position })
  }
  try {
    const parsed = v.safeParse(entrySchema(), stored, { abortEarly: true })
    if (!parsed.success) throw new Error(describeMismatch(parsed.issues))
    use(upgrade(parsed.output))
  } catch (cause) {
    const message = `Entry ${position} of the thread is damaged: ${messageOf(cause)}. Restore it from a backup.`
    throw new StorageError(message, { position, cause })
  }
}

/** Gives an entry of version 1 or 2 the fields for what those versions left to be inferred. */
function upgrade(entry: LogEntry): LogEntry {
  if (entry.v >= 3) return entry
  if (entry.type === 'turn' && entry.input.length === 0 && !entry.regenerate) entry.background = true
  if (entry.type === 'input' && entry.message && entry.waiter) entry.message.screenedFor = ''
  if (entry.type === 'step') entry.usage.cacheWriteTokens = entry.cacheWriteTokens
  if (entry.type !== 'result' || entry.item.ok) return entry
  const { item } = entry
  const { code, error } = item
  if (code === 'timeout' || code === 'outcome_unknown' || error.endsWith('The call may still have taken effect.')) {
    item.effect = 'unknown'
  }
  const reason = code === 'denied' && /^The call was denied and did not run\. Reason: (.*)$/s.exec(error)?.[1]
  if (reason) item.reason = reason
  return entry
}

/** What the log keeps of an error. */
export type StoredError = NonNullable<Fact<'release'>['error']>

const maxErrorLength = 500

/** An error as it is stored. Whether the work that it ended becomes due again depends on `retryable`. */
export function storedError(error: PawlError): StoredError {
  const { code, retryable, retryAfterMs } = error as PawlError &
    Partial<Pick<RunnerError, 'retryable' | 'retryAfterMs'>>
  const message = error.message.slice(0, maxErrorLength).toWellFormed()
  return { code, message, retryable: !!retryable, ...(Number.isFinite(retryAfterMs) && { retryAfterMs }) }
}
