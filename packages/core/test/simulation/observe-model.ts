import type { Item } from 'pawl'
import { check, type Process, type World } from './world.ts'

/** Checks that a request is one that any provider would take, and that its results are the stored ones. */
export function checkRequest(world: World, { release, misconfigured }: Process, items: readonly Item[]): void {
  const expect = (holds: unknown, detail: string) => check(world, 'well-formed', holds, detail)
  const ids = new Set<string>()
  const due: string[] = []
  // For each call that Pawl has made up, the background call whose result it brings.
  const originals = new Map<string, string>()
  for (const item of items) {
    if (item.type === 'tool_call') {
      expect(item.id && !ids.has(item.id), `the call id "${item.id}" is empty or repeated`)
      ids.add(item.id)
      due.push(item.id)
      if (item.deliversCallId) originals.set(item.id, item.deliversCallId)
    } else if (item.type === 'tool_result') {
      expect(due.shift() === item.toolCallId, `the result of ${item.toolCallId} is out of place`)
      const call = world.ledger.calls.get(originals.get(item.toolCallId) ?? item.toolCallId)
      const isPlaceholder = call?.background && !originals.has(item.toolCallId)
      const stored = isPlaceholder ? { ok: false, error: item.error } : call?.result
      const mayBeClipped = release.compaction || release.largeResults || world.ledger.poisoned || misconfigured
      expect(
        stored?.ok === item.ok && (mayBeClipped || item.ok || item.error.includes(stored.error!)),
        `the result of ${item.toolCallId} is not as stored`,
      )
    } else expect(due.length === 0, 'a message comes before the results of earlier calls')
  }
  const isEachOnce = new Set(originals.values()).size === originals.size
  check(world, 'delivered-once', isEachOnce, 'the request has a background result twice')
  expect(due.length === 0, 'the request ends with calls that have no result')
  expect(items[0]?.type === 'message' && items[0].role !== 'assistant', 'the request does not begin with the user')
}

/** Checks that a request of the root which the model accepts has each message that was run and not rewound, and no other. */
export function checkMemory(world: World, process: Process, items: readonly Item[]): void {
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
