import type { Item } from 'pawl'
import { inChargeOf, subAgentOf, type Ledger, type StoredCall } from './ledger.ts'
import { check, count, type Process, type World } from './world.ts'

/** Checks that the root's model call is made by the agent that was last handed the conversation. */
export function checkInCharge(world: World, process: Process, name: string | undefined): void {
  if (!process.release.handoffs || world.ledger.lease?.holder !== process) return
  const inCharge = inChargeOf(world.ledger)
  count(world, `model call by ${name}`)
  check(world, 'in-charge', name === inCharge, `${name} answers while ${inCharge} is in charge`)
}

/** Checks that a sub-agent which keeps its history is not given a task while it is busy with another. */
export function checkExclusive(world: World, process: Process, call: StoredCall): void {
  if (process.release.tools[call.name]?.history !== 'keep') return
  const busy = otherTasks(world.ledger, call).find(({ result }) => !result)
  check(world, 'order', !busy, `${call.id} begins while ${busy?.id} is using the same history`)
}

/** Checks that a sub-agent sees its earlier tasks if it keeps its history, and none if it starts afresh. */
export function checkSubAgentMemory(world: World, process: Process, ref: number, items: readonly Item[]): void {
  const { ledger } = world
  const { tools, compaction } = process.release
  const call = [...ledger.calls.values()].find((each) => each.ref === ref && each.hasChild)
  if (!call || compaction || ledger.poisoned || process.misconfigured || ledger.lease?.holder !== process) return
  const { history } = tools[call.name]!
  const isShown = (task: StoredCall) =>
    items.some((item) => String(Object(item).content).startsWith(`{"ref":${task.ref},`))
  if (history === 'inherit') {
    count(world, 'a sub-agent inherits a history')
    const parent = subAgentOf(call)
    const hasParent = parent ? isShown(parent) : String(Object(items[0]).content)[0] !== '{'
    return check(world, 'remembers', hasParent, `${call.id} does not see its parent's conversation`)
  }
  for (const task of otherTasks(ledger, call)) {
    const isDue = history === 'keep' && !task.turn.rewound
    if (isDue) count(world, 'a sub-agent remembers an earlier call')
    check(world, 'remembers', isShown(task) === isDue, `${call.id} ${isDue ? 'does not see' : 'sees'} ${task.id}`)
  }
}

/** The other calls that have begun the same sub-agent, by the same way down from the same root agent. */
function otherTasks({ calls }: Ledger, call: StoredCall): StoredCall[] {
  return [...calls.values()].filter((other) => other !== call && other.hasChild && wayTo(other) === wayTo(call))
}

function wayTo({ parent, agent, name }: StoredCall): string {
  return `${parent ? wayTo(parent) : agent}/${name}`
}
