import { isDeepStrictEqual } from 'node:util'
import { memoryThread, readThread, type State, type ThreadSummary, type ThreadView } from 'pawl'
import { attemptsAt, identity, openRequests, subAgentOf, waitingMessages } from './ledger.ts'
import { check, count, type World } from './world.ts'

/** Opens the thread afresh, and compares what it shows with the ledger. */
export async function reopen(world: World): Promise<ThreadView | undefined> {
  const { ledger } = world
  const { length } = ledger.entries
  try {
    const view = await readThread({ ...memoryThread(), read: async () => ledger.entries.slice(0, length) })
    // A store that answers at once may have taken more meanwhile.
    if (ledger.entries.length === length) checkView(world, view)
    return view
  } catch (error) {
    check(world, 'reopens', false, String(error))
    return undefined
  }
}

function checkView(world: World, view: ThreadView): void {
  const { ledger } = world
  const open = openRequests(ledger).map(([id]) => id)
  const shown = view.pending.map(({ id }) => id)
  check(world, 'truthful', `${open.sort()}` === `${shown.sort()}`, `pending has [${shown}], not [${open}]`)
  const hasEnded = view.status === 'done' || view.status === 'stopped'
  check(world, 'truthful', hasEnded === !!ledger.lastTurn?.ended, `the thread's status is ${view.status}`)
  const inbox = view.inbox.map(({ turnId }) => turnId)
  for (const turnId of waitingMessages(ledger)) {
    check(world, 'input-once', inbox.includes(turnId), `the message for ${turnId} is gone from the inbox`)
  }
  checkState(world, view.state)
  const summary = ledger.appends.at(-1)?.summary
  if (summary) checkSummary(world, summary, view)
}

/** What an index was last told must be what a reader finds, once a lease that has lapsed is allowed for. */
function checkSummary(world: World, stored: ThreadSummary, view: ThreadView): void {
  const hasLapsed = stored.heldUntil !== undefined && stored.heldUntil <= world.clock.now
  const row = hasLapsed ? { ...stored, status: 'interrupted', heldUntil: undefined } : stored
  count(world, 'a summary is compared')
  for (const field of ['status', 'reason', 'pending', 'usageByModel', 'dueAt', 'heldUntil'] as const) {
    const [told, found] = [row, view].map((each) => JSON.stringify(each[field]) ?? 'null') as [string, string]
    const isEqual = isDeepStrictEqual(JSON.parse(told), JSON.parse(found))
    check(world, 'summary', isEqual, `the summary's ${field} is ${told}, not ${found}`)
  }
}

/** Each tool sets a key named for its call. The root's state must have those of its own successful calls. */
function checkState(world: World, state: State): void {
  const { ledger } = world
  for (const call of ledger.calls.values()) {
    const attempts = attemptsAt(ledger, call)
    // When a hook gives up on a call, whether its patch stands depends on how far the tool had come.
    if (attempts.some(({ process }) => process.release.wrapTool === 'impatient') && !call.result?.ok) continue
    // A rewind takes back the patch of a call in the background, until its result is delivered again.
    if (call.background && call.result && !call.deliveredIn.some(({ rewound }) => !rewound)) continue
    const isDue =
      !subAgentOf(call) &&
      !call.turn.rewound &&
      !call.answer &&
      !!call.result?.ok &&
      attempts.some(({ succeeded }) => succeeded)
    const isKept = identity(call) in state
    const mayBeCached = call.result?.ok && attempts.every(({ early }) => early)
    check(
      world,
      'state',
      isKept === isDue || (mayBeCached && !isKept),
      `the patch of ${call.id} is ${isKept ? 'kept' : 'lost'}`,
    )
  }
}
