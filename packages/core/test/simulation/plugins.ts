import { user, type AgentPlugin, type Runner, type Tool, type TurnContext } from 'pawl'
import { compaction, largeResults, toolSearch } from 'pawl/plugins'
import type { Input } from './agents.ts'
import { guardWords, oversized } from './faults.ts'
import { isRefused, labelsIn, refuseIfDue } from './model.ts'
import { checkContext, checkHook } from './observe-callers.ts'
import { observeWrapper } from './observe-tools.ts'
import type { Release } from './release.ts'
import { count, never, survives, type Process, type World } from './world.ts'

/** The root agent's plugins. If the release has them bring a tool, that is `brought`. */
export function buildPlugins(world: World, release: Release, brought: Tool[]): AgentPlugin[] {
  const plugins = [{ ...ownPlugin(world, release), dynamicParams: stepHook(world, release, brought) }]
  if (release.mailFrom === 'toolSearch' && brought.length > 0) plugins.push(toolSearch(brought))
  if (release.largeResults) plugins.push(largeResults({ maxChars: 400 }))
  const unload = release.compaction === 'unload'
  if (release.compaction) plugins.push(compaction({ runner: summariser(world), maxTokens: 600, countTokens, unload }))
  return plugins
}

/** The hooks that each root agent has for itself: its guard, and one that may come to throw. */
export function agentPlugins(world: World, { guard, handoffs }: Release, agent: string | undefined): AgentPlugin[] {
  const { clock, random, ledger } = world

  function fail(process: Process): never {
    process.hookThrew = true
    throw new Error('simulated fault in a hook')
  }

  const transformInput: AgentPlugin['transformInput'] = async (items, ctx) => {
    const process = clock.current!
    await dawdle(world)
    if (random.chance(0.2)) await clock.sleep(60)
    const texts = items.map((item) => String(Object(item).content))
    checkContext(world, ctx, world.authors.get(texts.at(-1)!), 'the guard')
    const has = (fault: keyof typeof guardWords) => texts.some((text) => text.includes(guardWords[fault]))
    if (has('guard blocks a message')) return { blocked: 'No.' }
    if (has('guard throws on a message')) fail(process)
    for (const text of texts) ledger.screened.add(`${handoffs ? agent : 'the agent'}: ${text}`)
    if (!has('guard makes a message too large')) return items
    process.storeRefused = true
    return [user(oversized)]
  }

  function extendTools(ctx: TurnContext): void {
    checkHook(world, ctx, 'extendTools')
    if (agent === undefined || world.brokenAgent !== agent) return
    count(world, 'a hook always throws')
    fail(clock.current!)
  }

  return guard || world.flaw ? [{ name: `hooks of ${agent}`, extendTools, ...(guard && { transformInput }) }] : []
}

/** The tools must fit however many calls `withdraw_request` lists. */
const countTokens = (text: string) => text.replace(/Withdraws a call.*/, '').length / 5

/** Keeps only the labels of the latest responses, from which the model can tell how far it has come. */
function summariser(world: World): Runner {
  return async ({ items }) => {
    const process = world.clock.current!
    await dawdle(world)
    world.ledger.hasGaps ||= isRefused(process, items)
    refuseIfDue(world, process, items)
    count(world, 'history is summarised')
    const last = [0, 1, 2].flatMap((depth) => labelsIn(items).findLast((each) => each.includes(`depth ${depth}`)) ?? [])
    return { items: [{ type: 'message', role: 'assistant', content: `So far: ${last.join('; ')}` }] }
  }
}

function stepHook(world: World, { dynamicParams, mailFrom }: Release, brought: Tool[]): AgentPlugin['dynamicParams'] {
  if (!dynamicParams && mailFrom !== 'dynamicParams') return undefined
  return async (progress) => {
    const { tools, history, iterations, setState } = progress
    checkHook(world, progress, 'dynamicParams')
    if (dynamicParams === 'state') setState({ iterations })
    if (dynamicParams) await dawdle(world)
    return {
      ...(mailFrom === 'dynamicParams' && { tools: [...tools, ...brought] }),
      ...(dynamicParams === 'reminder' && { history: [...history, user('Be brief.')] }),
    }
  }
}

function ownPlugin(world: World, { policy, wrapTool, wrapRunner }: Release): AgentPlugin {
  const approval: AgentPlugin['approval'] = async ({ input }, ctx) => {
    checkHook(world, ctx, 'approval')
    const { amount } = input as Input
    await dawdle(world)
    if (amount === 7) await world.clock.sleep(200)
    if (amount === 0) throw new Error('simulated ban')
    return amount === 8 || amount === 9
  }
  const toolWrappers: Record<string, AgentPlugin['wrapTool']> = {
    slow(call, next, ctx) {
      checkHook(world, ctx, 'wrapTool')
      observeWrapper(world, call, ctx)
      return dawdle(world).then(next)
    },
    twice: (_call, next) => next().then(next, next),
    swallow: (_call, next) => next().catch(() => ({ ok: true, output: 'swallowed' })),
    impatient: (_call, next) =>
      Promise.race([
        next(),
        world.clock.sleep(150).then(() => ({ ok: false as const, error: 'simulated impatience' })),
      ]),
  }
  const runnerWrappers: Record<string, AgentPlugin['wrapRunner']> = {
    slow: (_request, next, ctx) => (checkHook(world, ctx, 'wrapRunner'), dawdle(world).then(() => next())),
    retry: (_request, next) => next().catch(() => next()),
  }
  return {
    name: 'simulation',
    approval: policy ? approval : undefined,
    wrapTool: wrapTool && toolWrappers[wrapTool],
    wrapRunner: wrapRunner && runnerWrappers[wrapRunner],
  }
}

/** A hook's own I/O, which heeds no signal. */
export function dawdle(world: World): Promise<void> {
  return survives(world, world.clock.current!, 'a hook')
    ? world.clock.sleep(world.random.pick([0, 1, 2, 3, 4, 12]))
    : never()
}
