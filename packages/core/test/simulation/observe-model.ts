import type { Item } from 'pawl'
import type { AnyEntry, ModelCall } from './ledger.ts'
import { checkInCharge, checkSubAgentMemory } from './observe-agents.ts'
import { checkServes, hasPlainContext } from './observe-callers.ts'
import { checkNotStopped } from './observe-inbox.ts'
import { checkLease } from './observe-log.ts'
import { check, count, type Process, type World } from './world.ts'

/** Judges a model call as it begins. It may be ahead of the store, so most must wait for `observeResponse`. */
export function observeModelCall(world: World, call: ModelCall): void {
  const { process, items, depth, label } = call
  const what = `the model call for ${label}`
  checkLease(world, process, what)
  checkWellFormed(world, items)
  if (depth === 0) checkNotStopped(world, process, undefined, what)
  const unstored = unstoredResult(world, call)
  if (unstored) count(world, 'a model call goes ahead of the store')
  const mustWait = process.tookOver || call.hosted
  check(world, 'stored-first', !unstored || !mustWait, `${what} does not wait for the result of ${unstored}`)
}

/** Judges the model call whose response is in an append, by what the store had before that append. */
export function observeResponse(world: World, process: Process, entry: AnyEntry): void {
  const { ledger } = world
  const call = process.responses.get(entry.items[0]?.content)
  if (!call) return
  const { items, depth, label, agent } = call
  const unstored = unstoredResult(world, call)
  check(world, 'stored-first', !unstored, `${label} is used, but was shown a result of ${unstored} that is not stored`)
  const served = depth > 0 ? ledger.calls.get(entry.parent)?.turn : ledger.lastTurn
  checkServes(world, process, served, `the model call for ${label}`)
  if (depth > 0) return checkSubAgentMemory(world, process, parseInt(label), items)
  checkMemory(world, process, items)
  checkInCharge(world, process, agent)
  checkSteering(world, call, entry)
}

/** Checks that a request is one that any provider would take. */
function checkWellFormed(world: World, items: readonly Item[]): void {
  const expect = (holds: unknown, detail: string) => check(world, 'well-formed', holds, detail)
  const ids = new Set<string>()
  const due: string[] = []
  const delivered: string[] = []
  for (const item of items) {
    if (item.type === 'tool_call') {
      expect(item.id && !ids.has(item.id), `the call id "${item.id}" is empty or repeated`)
      ids.add(item.id)
      due.push(item.id)
      if (item.deliversCallId) delivered.push(item.deliversCallId)
    } else if (item.type === 'tool_result') {
      expect(due.shift() === item.toolCallId, `the result of ${item.toolCallId} is out of place`)
    } else expect(due.length === 0, 'a message comes before the results of earlier calls')
  }
  check(
    world,
    'delivered-once',
    new Set(delivered).size === delivered.length,
    'the request has a background result twice',
  )
  expect(due.length === 0, 'the request ends with calls that have no result')
  expect(items[0]?.type === 'message' && items[0].role !== 'assistant', 'the request does not begin with the user')
}

/** The id of a result that the model is shown, and that the store lacks or has otherwise. */
function unstoredResult({ ledger }: World, { process, items }: ModelCall): string | undefined {
  const { release, misconfigured } = process
  const mayBeClipped = release.compaction || release.largeResults || ledger.poisoned || misconfigured
  // For each call that Pawl has made up, the background call whose result it brings.
  const originals = new Map<string, string>()
  for (const item of items) {
    if (item.type === 'tool_call' && item.deliversCallId) originals.set(item.id, item.deliversCallId)
    if (item.type !== 'tool_result') continue
    const call = ledger.calls.get(originals.get(item.toolCallId) ?? item.toolCallId)
    if (call?.background && !originals.has(item.toolCallId) && item.code === 'pending') continue
    const stored = call?.result
    const isSame = stored?.ok === item.ok && (mayBeClipped || item.ok || item.error.includes(stored.error!))
    if (!isSame) return item.toolCallId
  }
  return undefined
}

/** A steering message that reached the store before the model's last result did must be in what the model is shown. */
function checkSteering(world: World, { process, items, label }: ModelCall, { writer }: AnyEntry): void {
  const { messages, calls, lastTurn } = world.ledger
  const last = items.findLast((item) => item.type === 'tool_result')
  const { settledAt = 0 } = calls.get(last?.toolCallId ?? '') ?? {}
  const mayJoin =
    !process.release.guard && !lastTurn?.regenerates && (lastTurn?.caller || !hasPlainContext(world, process))
  for (const { turn, steers, sentAt = Infinity, sender, text } of mayJoin ? messages.values() : []) {
    const isDue =
      !turn &&
      steers === writer &&
      !sender.delivery.message?.isRecord &&
      sender.delivery.caller === lastTurn?.caller &&
      sentAt < settledAt
    check(world, 'stored-first', !isDue, `${label} is used, though "${text}" overtook what it was shown`)
  }
}

/** Checks that a request of the root which the model accepts has each message that was run and not rewound, and no other. */
function checkMemory(world: World, process: Process, items: readonly Item[]): void {
  const { messages, poisoned, lease } = world.ledger
  if (poisoned || process.release.compaction || lease?.holder !== process) return
  const shown = items.flatMap((item) => (item.type === 'message' ? item.content : []))
  for (const { text, turn, repeatedIn, isDropped } of messages.values()) {
    const isDue = !!turn && !isDropped && !(repeatedIn ?? turn).rewound
    check(
      world,
      'remembers',
      !text || shown.includes(text) === isDue,
      `the model is ${isDue ? 'not ' : ''}shown "${text}"`,
    )
  }
}
