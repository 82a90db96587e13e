import type { Item, Runner, RunnerContext, ToolCallItem } from 'pawl'
import { expectStored } from './observe-log.ts'
import { subAgents } from './release.ts'
import { check, count, kill, never, note, strikes, survives, type World } from './world.ts'

/** A model that calls tools at random for a few steps, and checks each request that it gets. */
export function simulatedModel(world: World, depth: number): Runner {
  const { clock, random, ledger, leaseMs } = world
  return async (request) => {
    const process = clock.current!
    if (process.dead) return never()
    const opening = request.items.findLastIndex((item) => item.type === 'message' && item.role === 'user')
    const [first, ...since] = request.items.slice(opening).filter((item) => item.type === 'message')
    const text = `${String(first?.content).match(/\d+/)} at depth ${depth}, step ${since.length}`
    note(world, `model call for ${text}`)
    count(world, `model call at depth ${depth}`)
    checkRequest(world, request.items)
    // A writer that does not yet know that it was taken over may waste a model call, which is never stored.
    const isRepeat = ledger.responses.has(text) && ledger.lease?.holder === process
    check(world, 'finished', !isRepeat, `the model is asked again for ${text}`)

    const isLast = since.length >= (depth === 0 ? random.between(1, 3) : random.between(0, 2))
    const calls = isLast ? [] : chooseCalls(world, request, depth)
    const streams = random.chance(0.6)
    for (const { id, name, arguments: json } of streams ? calls : []) {
      // Several calls may come in one chunk.
      if (random.chance(0.5)) await clock.sleep(random.between(0, 8))
      request.emit({ type: 'tool.ready', toolCallId: id, toolName: name, arguments: json })
    }
    if (world.curse === 'model calls kill' && since.length > 0) kill(process)
    if (!survives(world, process, 'a model call')) return never()
    await clock.sleep(strikes(world, 'model call outlasts the lease') ? 2 * leaseMs : random.pick([0, 5, 20, 200]))
    if (strikes(world, 'model call throws')) {
      process.modelFailed = true
      throw new Error('simulated outage')
    }
    if (!request.signal.aborted) expectStored(world, process, `the response ${text}`, () => ledger.responses.has(text))
    return {
      items: [{ type: 'message', role: 'assistant', content: text }, ...calls],
      finishReason: strikes(world, 'response is cut short') ? 'length' : 'stop',
    }
  }
}

function chooseCalls(world: World, { items, tools }: RunnerContext, depth: number): ToolCallItem[] {
  const { random } = world
  const names = [...tools.map((tool) => tool.function.name), ...subAgents.slice(depth, depth + 1)]
  const style = random.pick(['unique', 'unique', 'by position', 'empty'])
  const calls: ToolCallItem[] = []
  for (let left = random.between(1, depth === 0 ? 4 : 2); left > 0; left--) {
    const ref = ++world.refs
    const name = random.pick(names.length > 0 ? names : ['pay'])
    const twin = [...items, ...calls].findLast((item) => item.type === 'tool_call' && item.name === name)
    if (twin?.type === 'tool_call' && !subAgents.includes(name) && random.chance(0.3)) {
      calls.push({ ...twin, id: `twin${ref}` })
      continue
    }
    const id = style === 'unique' ? `c${ref}` : style === 'empty' ? '' : `p${calls.length}`
    const amount = strikes(world, 'call is invalid') ? 'many' : random.between(0, 9)
    calls.push({ type: 'tool_call', id, name, arguments: JSON.stringify({ ref, amount }) })
  }
  return calls
}

function checkRequest(world: World, items: readonly Item[]): void {
  const expect = (holds: unknown, detail: string) => check(world, 'well-formed', holds, detail)
  const ids = new Set<string>()
  const due: string[] = []
  for (const item of items) {
    if (item.type === 'tool_call') {
      expect(item.id && !ids.has(item.id), `the call id "${item.id}" is empty or repeated`)
      ids.add(item.id)
      due.push(item.id)
    } else if (item.type === 'tool_result') {
      expect(due.shift() === item.toolCallId, `the result of ${item.toolCallId} is out of place`)
      const stored = world.ledger.calls.get(item.toolCallId)?.result
      expect(stored?.ok === item.ok && stored.error === item.error, `the result of ${item.toolCallId} is not as stored`)
    } else expect(due.length === 0, 'a message comes before the results of earlier calls')
  }
  expect(due.length === 0, 'the request ends with calls that have no result')
  expect(items[0]?.type === 'message' && items[0].role === 'user', 'the request does not begin with the user')
}
