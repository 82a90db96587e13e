import { asTool, content, createAgent, durableTool, handoff, hasToolCall, resultsOf, run, tool } from 'pawl'
import type { Agent, AgentPlugin, AsToolOptions, DurableContext, Item, Runner, SubAgentResult } from 'pawl'
import type { Progress, StepProgress, ToolContext, TurnContext, UsageByModel } from 'pawl'
import type { MessageInput, RunOptions, ToolLike, ToolOptions } from 'pawl'
import { guard } from 'pawl/plugins'
import * as v from 'valibot'
import { expectTypeOf, test } from 'vitest'

declare const runner: Runner, anyShape: ToolLike

type Db = { db: string }
type User = { user: number }

const query = tool({ name: 'query', execute: (_, ctx: ToolContext<Db>) => ({ rows: [ctx.context.db] }) })
const whoAmI = tool({ name: 'who', execute: (_, ctx: ToolContext<User>) => ctx.context.user })
const analyst = createAgent({ name: 'analyst', runner, tools: [query], output: v.object({ total: v.number() }) })

test("a sub-agent's output and context pass through every option of asTool", async () => {
  const analyse = asTool(analyst, {
    history: 'keep',
    onError: 'interrupt',
    background: true,
    approval: ({ input }, ctx) => input === ctx.context.db,
  })
  expectTypeOf(await analyse.run({ input: '' }, { context: { db: '' } })).toEqualTypeOf<{ total: number }>()
  const parent = createAgent({ name: 'parent', runner, tools: [analyse, whoAmI] })
  const result = await run(parent, 'hi', { context: { db: '', user: 1 } })
  expectTypeOf(result.agent).toEqualTypeOf<string | undefined>()
  expectTypeOf(result.output).toEqualTypeOf<string | undefined>()
  // @ts-expect-error: no db
  await run(parent, 'hi', { context: { user: 1 } })
  // @ts-expect-error: not a kind of history
  asTool(analyst, { history: 'all' })
  // @ts-expect-error: not a way to fail
  asTool(analyst, { onError: 'throw' })
})

test('options in a variable leave the output type alone', async () => {
  const options: AsToolOptions = { onError: 'interrupt' }
  createAgent({ runner, tools: [asTool(analyst, options)] })
  const shared = { onError: 'interrupt', history: 'keep' } as const
  expectTypeOf(await asTool(analyst, shared).run({ input: '' }, { context: { db: '' } })).toEqualTypeOf<{
    total: number
  }>()
})

test("toOutput is given the agent's output, and its own becomes the tool's", async () => {
  const total = asTool(analyst, {
    parameters: v.object({ year: v.number() }),
    toAgentInput: ({ year }) => year.toFixed(),
    async toOutput(result, ctx) {
      expectTypeOf(ctx).toEqualTypeOf<ToolContext<Db>>()
      expectTypeOf(result).toEqualTypeOf<SubAgentResult<{ total: number }>>()
      if (result.status === 'stopped') expectTypeOf(result.reason).toEqualTypeOf<string>()
      const rows = resultsOf(result, query).find((each) => each.ok)?.output.rows
      return { rows: rows ?? [], total: result.status === 'done' ? result.output.total : 0, at: new Date() }
    },
  })
  const output = await total.run({ year: 1 }, { context: { db: '' } })
  expectTypeOf(output).toEqualTypeOf<{ rows: string[]; total: number; at: string }>()
  // @ts-expect-error: a sub-agent that stopped has no output
  asTool(analyst, { toOutput: ({ output }) => output.total })
  asTool(analyst, { toOutput: ({ text }) => content([{ type: 'text', text }]) })
})

test("a handoff asks for its agent's context, and leaves the first agent's output", async () => {
  const desk = createAgent({ name: 'desk', runner, tools: [handoff(analyst), whoAmI], output: v.boolean() })
  expectTypeOf((await run(desk, 'hi', { context: { db: '', user: 1 } })).output).toEqualTypeOf<boolean | undefined>()
  // @ts-expect-error: no db
  await run(desk, 'hi', { context: { user: 1 } })
  const gated = createAgent({ name: 'gated', runner, tools: [{ ...handoff(desk), approval: true }] })
  // @ts-expect-error: no db, two handoffs away
  await run(gated, 'hi', { context: { user: 1 } })
})

test('agents that hand back and forth need no annotation', async () => {
  const billing = createAgent({ name: 'billing', runner, tools: [query, handoff(() => triage, { name: 'triage' })] })
  const triage = createAgent({ name: 'triage', runner, tools: [handoff(billing)], output: v.number() })
  expectTypeOf(triage).not.toBeAny()
  expectTypeOf((await run(triage, 'hi', { context: { db: '' } })).output).toEqualTypeOf<number | undefined>()
  // @ts-expect-error: no context
  await run(triage, 'hi')
  // @ts-expect-error: a function needs a name
  handoff(() => triage)
})

test('the context of an agent that is defined later can be stated', async () => {
  const first = createAgent({ name: 'first', runner, tools: [handoff<Db>(() => analyst, { name: 'analyst' })] })
  await run(first, 'hi', { context: { db: '' } })
  // @ts-expect-error: no context
  await run(first, 'hi')
  await run(createAgent({ name: 'free', runner, tools: [handoff(() => first, { name: 'first' })] }), 'hi')
})

test("setState's function is given the state that it names, or that initialState has", () => {
  tool({
    name: 'count',
    execute(_, ctx) {
      ctx.setState((state) => (expectTypeOf(state.n).toBeUnknown(), { n: Number(state.n) + 1 }))
      ctx.setState((state: { n: number }) => ({ n: state.n + 1 }))
      ctx.setState<{ n: number }>(({ n }) => ({ n: n + 1 }))
      ctx.setState({ n: 1 })
    },
  })
  createAgent({
    runner,
    initialState: { n: 0 },
    dynamicParams({ setState }) {
      setState((state) => (expectTypeOf(state.n).toEqualTypeOf<number>(), { n: state.n + 1 }))
    },
  })
})

test('transformInput is given items and the context, and returns items or a refusal', async () => {
  const plugin: AgentPlugin<User> = {
    name: 'p',
    transformInput(items, { context }) {
      expectTypeOf(items).toEqualTypeOf<Item[]>()
      return context.user > 0 ? items : { blocked: 'Sign in first.' }
    },
  }
  // @ts-expect-error: no context
  await run(createAgent({ runner, plugins: [plugin] }), 'hi')
  const inline = createAgent({
    runner,
    plugins: [{ name: 'p', transformInput: (items, ctx: TurnContext<User>) => items.slice(ctx.context.user) }],
  })
  await run(inline, 'hi', { context: { user: 1 } })
  // @ts-expect-error: no context
  await run(inline, 'hi')
  // @ts-expect-error: text is not a list of items
  createAgent({ runner, plugins: [{ name: 'p', transformInput: () => 'text' }] })
})

test('a guard asks for the context that its checks name, and for none otherwise', async () => {
  await run(createAgent({ runner, plugins: [guard({ output: (text) => text.trim() })] }), 'hi')
  const signedIn = guard({
    input: async (text, ctx: TurnContext<User>) => (ctx.context.user > 0 ? text : { blocked: 'Sign in first.' }),
    output: (text) => text,
  })
  const agent = createAgent({ runner, tools: [query], plugins: [signedIn], output: v.number() })
  expectTypeOf((await run(agent, 'hi', { context: { db: '', user: 1 } })).output).toEqualTypeOf<number | undefined>()
  // @ts-expect-error: no user
  await run(agent, 'hi', { context: { db: '' } })
  // @ts-expect-error: a check must return the text
  guard({ input() {} })
})

test("a durable tool's inner calls are typed, and its context is required", async () => {
  const flow = durableTool({
    name: 'flow',
    parameters: v.object({ id: v.string() }),
    async execute({ id }, ctx: DurableContext<Db>) {
      const { total } = await ctx.call('analyse', asTool(analyst), { input: id })
      const { rows } = await ctx.call('query', query)
      const at = await ctx.step('clock', ({ context }) => new Date(context.db))
      const { intact } = await ctx.ask('arrived', { id }, v.object({ intact: v.boolean() }))
      await ctx.call('plain', { name: 'plain', execute: (_input, { context }) => context.db }, {})
      await ctx.call('any', anyShape, {})
      // @ts-expect-error: the input must be text
      await ctx.call('wrong', asTool(analyst), { input: 1 })
      // @ts-expect-error: this tool needs a context that the durable tool does not ask for
      await ctx.call('who', whoAmI, {})
      // @ts-expect-error: it would differ on a replay
      void ctx.context
      return { total, rows, at, intact }
    },
  })
  const output = await flow.run({ id: '' }, { context: { db: '' } })
  expectTypeOf(output).toEqualTypeOf<{ total: number; rows: string[]; at: string; intact: boolean }>()
  // @ts-expect-error: no context
  await run(createAgent({ runner, tools: [flow] }), 'hi')
  // @ts-expect-error: retries belong on a step
  durableTool({ name: 'flow', retries: 1, execute() {} })
})

test('dynamicParams, a stop condition and a budget check can each declare a context', async () => {
  const byStep = createAgent({ runner, tools: [query], dynamicParams: (_: StepProgress<User>) => ({}) })
  await run(byStep, 'hi', { context: { db: '', user: 1 } })
  // @ts-expect-error: no user
  await run(byStep, 'hi', { context: { db: '' } })
  const check = ({ context }: Progress<User>): boolean => context.user > 0
  // @ts-expect-error: no context
  await run(createAgent({ runner, stopConditions: [hasToolCall('a'), { type: 'custom', check }] }), 'hi')
  // @ts-expect-error: no context
  await run(createAgent({ runner, budget: { check } }), 'hi')
})

test('the context of a tool from an inline extendTools is required', async () => {
  const agent = createAgent({ runner, plugins: [{ name: 'p', extendTools: () => [query] }] })
  await run(agent, 'hi', { context: { db: '' } })
  // @ts-expect-error: no context
  await run(agent, 'hi')
  const later = createAgent({
    runner,
    plugins: [{ name: 'p', extendTools: async ({ state }) => (state.on ? [query] : []) }],
  })
  await run(later, 'hi', { context: { db: '' } })
  // @ts-expect-error: no context
  await run(later, 'hi')
})

test('stop conditions and a budget check see the type of initialState', () => {
  createAgent({
    runner,
    initialState: { limit: 3 },
    stopConditions: [
      hasToolCall('a'),
      { type: 'custom', check: ({ state }) => (expectTypeOf(state.limit).toEqualTypeOf<number>(), true) },
    ],
    budget: {
      check({ state, usageByModel }) {
        expectTypeOf(usageByModel).toEqualTypeOf<UsageByModel>()
        return state.limit > 0
      },
    },
  })
})

test('the types in signatures can be named', async () => {
  const options: RunOptions<{ total: number }, Db> = { context: { db: '' } }
  expectTypeOf(options.context).toEqualTypeOf<Db | undefined>()
  const loose: Agent = analyst
  await run(loose, 'hi' satisfies MessageInput, { context: 1 } satisfies RunOptions)
  tool({ name: 'a', execute() {}, ...({ timeoutMs: 1 } satisfies ToolOptions) })
})
