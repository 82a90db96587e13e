import { RunnerError, type Item, type Runner, type RunnerContext, type ToolCallItem } from 'pawl'
import { oversized, poison, shortDeadlineMs } from './faults.ts'
import { announce } from './hints.ts'
import { expectStored } from './observe-log.ts'
import { observeModelCall } from './observe-model.ts'
import { nesting, subAgents } from './release.ts'
import { check, count, kill, never, note, strikes, survives, type Process, type World } from './world.ts'

/** Results from the background begin turns, which make more calls. This keeps a scenario short. */
const maxRefs = 12

/** A model that calls tools at random for a few steps, and checks each request that it gets. */
export function simulatedModel(world: World, depth: number, name?: string): Runner {
  const { clock, random, ledger, leaseMs } = world
  return async (request) => {
    const process = clock.current!
    if (process.dead) return never()
    const { step, text } = nextLabel(request, depth)
    note(world, `model call for ${text}`)
    count(world, `model call at depth ${depth}`)
    const asked = {
      process,
      items: request.items.slice(),
      depth,
      agent: name,
      label: text,
      hosted: !!request.providerTools?.length,
    }
    observeModelCall(world, asked)
    refuseIfDue(world, process, request.items)
    // A writer that does not yet know that it was taken over may waste a model call, which is never stored.
    const isRepeat = ledger.responses.has(text) && ledger.lease?.holder === process
    check(world, 'finished', !isRepeat || ledger.hasGaps, `the model is asked again for ${text}`)

    const mayCall = !world.healed && request.params.toolChoice !== 'none' && world.refs < maxRefs
    const isLast = !mayCall || step >= (depth === 0 ? random.between(1, 3) : random.between(0, 2))
    const calls = isLast ? [] : chooseCalls(world, request, depth)
    const streams = random.chance(0.6)
    const say = (delta: string) => (request.emit({ type: 'text.delta', delta }), announce(world, process))
    if (streams) say(text.slice(0, -12))
    for (const { id, name: toolName, arguments: json } of streams ? calls : []) {
      // Several calls may come in one chunk.
      if (random.chance(0.5)) await clock.sleep(random.between(0, 8))
      request.emit({ type: 'tool.ready', toolCallId: id, toolName, arguments: json })
    }
    if (world.curse === 'model calls kill' && step > 0) kill(process)
    if (depth > 0 && world.flaw?.startsWith('a sub-agent')) {
      count(world, world.flaw)
      if (world.flaw === 'a sub-agent kills its process') kill(process)
      else await clock.sleep(2 * shortDeadlineMs)
    }
    if (!survives(world, process, 'a model call')) return never()
    await clock.sleep(strikes(world, 'model call outlasts the lease') ? 2 * leaseMs : random.pick([0, 5, 20, 200]))
    if (strikes(world, 'model call throws')) {
      process.modelFailed = true
      throw new RunnerError('simulated outage', { kind: 'server', retryable: true })
    }
    if (strikes(world, 'response is too large to store')) {
      process.storeRefused = true
      return { items: [{ type: 'reasoning', text: oversized }, ...calls] }
    }
    if (streams) say(text.slice(-12))
    process.responses.set(text, asked)
    const mayBeOvertaken = () => depth === 0 && ledger.entries.some(({ steers }) => steers)
    const isStored = () => ledger.responses.has(text) || request.signal.aborted || mayBeOvertaken()
    expectStored(world, process, `the response ${text}`, isStored)
    return {
      items: [{ type: 'message', role: 'assistant', content: text }, ...calls],
      finishReason: strikes(world, 'response is cut short') ? 'length' : 'stop',
    }
  }
}

/** A response's text is its label, which names its turn or its sub-agent's call, and its step. */
function nextLabel({ items, turnId }: RunnerContext, depth: number): { step: number; text: string } {
  const task = textsOf(items).findLast((text) => text.startsWith('{"ref"'))
  const prefix = `${depth === 0 ? turnId : task?.match(/\d+/)} at depth ${depth}, step `
  const last = labelsIn(items).findLast((label) => label.startsWith(prefix))
  const step = last ? Number(last.slice(prefix.length)) + 1 : 0
  return { step, text: prefix + step }
}

/** The labels that messages have or quote. */
export function labelsIn(items: readonly Item[]): string[] {
  return textsOf(items).flatMap((text) => text.match(/(?<!")\b\w+ at depth \d, step \d+/g) ?? [])
}

function textsOf(items: readonly Item[]): string[] {
  return items.flatMap((item) => (item.type === 'message' ? String(item.content) : []))
}

/** Throws what a provider does when the same request can never succeed. */
export function refuseIfDue(world: World, process: Process, items: readonly Item[]): void {
  if (!isRefused(process, items)) return
  world.ledger.poisoned ||= isPoisoned(items)
  process.modelRefused = true
  throw new RunnerError('simulated refusal', { kind: 'invalid_request', status: 400 })
}

/** Whether the provider refuses this process a request with these items. */
export function isRefused({ misconfigured }: Process, items: readonly Item[]): boolean {
  return !!misconfigured || isPoisoned(items)
}

function isPoisoned(items: readonly Item[]): boolean {
  return items.some((item) => String(Object(item).content ?? Object(item).output?.text).includes(poison))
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
    if (twin?.type === 'tool_call' && !nesting.includes(name) && name !== 'call_tool' && random.chance(0.3)) {
      calls.push({ type: 'tool_call', id: `twin${ref}`, name, arguments: twin.arguments })
      continue
    }
    const id = style === 'unique' ? `c${ref}` : style === 'empty' ? '' : `p${calls.length}`
    const amount = strikes(world, 'call is invalid') ? 'many' : random.between(0, 9)
    const resultId = items.findLast((item) => item.type === 'tool_result')?.toolCallId
    const inBackground = [...world.ledger.calls.values()].filter(({ background }) => background)
    const withdrawal = name === 'withdraw_request' && { toolCallId: random.pick(inBackground)?.id }
    const forPlugin = { search_tools: { query: 'mail' }, read_result: { id: resultId } }[name] ?? withdrawal
    const json = JSON.stringify({ ref, amount, ...forPlugin })
    const throughSearch = name === 'call_tool' && JSON.stringify({ name: 'mail', arguments: json })
    calls.push({ type: 'tool_call', id, name, arguments: throughSearch || json })
  }
  return calls
}
