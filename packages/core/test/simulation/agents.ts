import {
  asTool,
  createAgent,
  durableTool,
  handoff,
  providerTool,
  tool,
  type Agent,
  type AgentPlugin,
  type Tool,
  type ToolContext,
} from 'pawl'
import * as v from 'valibot'
import { flowBody } from './durable.ts'
import { oversized, poison } from './faults.ts'
import { simulatedModel } from './model.ts'
import { observeAttempt, observeReturn } from './observe-tools.ts'
import { agentPlugins, buildPlugins, dawdle } from './plugins.ts'
import { subAgents, type Release, type Traits } from './release.ts'
import { check, kill, never, strikes, survives, type World } from './world.ts'

/** A call's validated input. `ref` is the model's own number for the call. */
export interface Input {
  ref: number
  amount: number
}

const output = v.object({ ref: v.number(), text: v.optional(v.string()) })

/** The root agent of a release, with its two levels of sub-agents. */
export function buildAgent(world: World, release: Release): Agent {
  const { toolConcurrency } = release
  const plain = ['pay', 'mail', 'look'].map((name) => buildTool(world, name, release.tools[name]!))

  /** The tools of an agent at this depth. The durable tool keeps those that a deploy has taken from the agent. */
  function toolsAt(depth: number): Tool[] {
    const inner = depth < subAgents.length ? [...plain, subAgentAt(depth)] : plain
    const flow = durableTool({ name: 'flow', ...sharedOptions(world, release.tools.flow!), execute: flowBody(inner) })
    return [...inner, flow].filter((each) => !release.tools[each.function.name]!.removed)
  }

  function subAgentAt(depth: number): Tool {
    const name = subAgents[depth]!
    const traits = release.tools[name]!
    const { history, onError, readOnly } = traits
    const agent = createAgent({ runner: simulatedModel(world, depth + 1), tools: toolsAt(depth + 1), toolConcurrency })
    const below = asTool(agent, { name, history, onError, ...sharedOptions(world, traits) })
    return readOnly ? { ...below, readOnly } : below
  }

  function rootAgent(name: string | undefined, tools: Tool[], shared: AgentPlugin[] = []): Agent {
    const plugins = [...shared, ...agentPlugins(world, release, name)]
    const hosted = release.hosted ? [providerTool({ name: 'shell', definition: { type: 'shell' } })] : []
    const budget = release.budget ? { check: checkBudget } : undefined
    return createAgent({
      name,
      tools: [...tools, ...hosted],
      plugins,
      budget,
      toolConcurrency,
      runner: simulatedModel(world, 0, name),
    })
  }

  function checkBudget({ turnId, iterations }: { turnId: string; iterations: number }): undefined {
    const stored = world.ledger.turns.get(turnId)?.steps ?? 0
    check(
      world,
      'stored-first',
      stored >= iterations,
      `the budget is checked with ${stored} of ${iterations} responses stored`,
    )
  }

  const all = toolsAt(0)
  const back = release.handoffs && rootAgent('back', [...all, handoff(() => front, { name: 'front' })])
  const brought = all.filter(({ name }) => release.mailFrom && name === 'mail')
  const own = all.filter((each) => !brought.includes(each)).concat(back ? handoff(back) : [])
  const front = rootAgent(release.name, own, buildPlugins(world, release, brought))
  return front
}

function sharedOptions(world: World, traits: Traits) {
  const { cents, slowSchema, approval, approvalTtlMs, timeoutMs, sequential, background } = traits
  const validate = async (value: unknown) => {
    const { ref, amount } = value as Input
    if (slowSchema) await dawdle(world)
    if (typeof amount !== 'number') return { issues: [{ message: 'The amount must be a number.' }] }
    return { value: { ref, amount: cents ? amount * 100 : amount } }
  }
  const describe = () => ({ type: 'object' })
  const jsonSchema = { input: describe, output: describe }
  return {
    parameters: { '~standard': { version: 1 as const, vendor: 'simulation', validate, jsonSchema } },
    approval: approval === 'large' ? (input: any) => input.amount > 4 : approval === 'always',
    approvalTtlMs,
    timeoutMs,
    sequential,
    background,
  }
}

function buildTool(world: World, name: string, traits: Traits): Tool {
  const { idempotent, readOnly, cache, retries, manual, client } = traits
  const { clock, random, leaseMs } = world

  async function execute(input: any, ctx: ToolContext) {
    const process = clock.current!
    if (process.dead) return never()
    const isApproved = world.ledger.calls.get(ctx.toolCallId)?.approval
    if (strikes(world, 'tool is unavailable', isApproved ? 0.7 : undefined)) {
      throw Object.assign(new Error('simulated outage of a server'), { code: 'tool_unavailable', toolName: name })
    }
    const attempt = observeAttempt(world, process, name, input, ctx)
    ctx.setState({ [attempt.identity]: true })
    if (world.curse === 'tools kill') kill(process)
    if (!survives(world, process, 'a tool')) return never()
    if (strikes(world, 'tool blocks the event loop')) {
      clock.now += random.between(leaseMs / 2, leaseMs * 2)
      for (let each: World | undefined = world; each; each = each.successor)
        for (const other of each.processes) other.stalled = true
    }
    if (traits.timeoutMs && strikes(world, 'tool hangs')) return never()
    const isLong = strikes(world, 'tool outlasts the lease')
    const work = clock.sleep(isLong ? leaseMs * 2 : random.pick([0, 3, 10, 30, 300]))
    await (random.chance(0.5) ? work : Promise.race([work, rejection(ctx.signal)]))
    if (strikes(world, 'tool throws')) {
      attempt.endedAt = clock.now
      throw new Error('simulated failure')
    }
    const text = chooseText(world)
    attempt.oversized = text === oversized
    observeReturn(world, attempt, ctx.toolCallId)
    return { ref: input.ref, text }
  }

  const options = { ...sharedOptions(world, traits), idempotent, readOnly, cache, retries }
  return tool({
    name,
    output,
    ...options,
    ...(manual
      ? { timeoutMs: undefined, retries: undefined, cache: undefined, client: client && !traits.background }
      : { execute }),
  })
}

function chooseText(world: World): string | undefined {
  if (strikes(world, 'result is too large to store')) return oversized
  if (strikes(world, 'result is refused by the model')) return poison
  return world.random.chance(0.15) ? 'long '.repeat(100) : undefined
}

function rejection(signal: AbortSignal): Promise<never> {
  return new Promise((_resolve, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
}
