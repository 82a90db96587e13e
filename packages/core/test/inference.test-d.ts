import { type } from 'arktype'
import {
  asTool,
  callModel,
  createAgent,
  durableTool,
  handoff,
  hasToolCall,
  hasToolError,
  PawlError,
  providerTool,
  rawTool,
  resultsOf,
  run,
  stateKey,
  stepCountIs,
  stream,
  tool,
  withPlugins,
  type Agent,
  type AgentPlugin,
  type Runner,
  type StopCondition,
  type Tool,
  type ToolContext,
  type ToolLike,
} from 'pawl'
import * as v from 'valibot'
import { expectTypeOf, test } from 'vitest'
import * as z from 'zod'

declare const runner: Runner

const weather = tool({
  name: 'weather',
  parameters: v.object({ city: v.string(), days: v.optional(v.number(), 1) }),
  approval: ({ days }) => days > 3,
  execute: async (input) => {
    expectTypeOf(input).toEqualTypeOf<{ city: string; days: number }>()
    return { tempC: 20, at: new Date() }
  },
})

test('input and output are inferred from any Standard Schema, and outputs are typed as JSON', async () => {
  expectTypeOf(await weather.run({ city: 'Oran' })).toEqualTypeOf<{ tempC: number; at: string }>()
  // @ts-expect-error: the city is missing
  await weather.run({})
  const zod = tool({ name: 'a', parameters: z.object({ n: z.number() }), execute: ({ n }) => n })
  expectTypeOf(await zod.run({ n: 1 })).toEqualTypeOf<number>()
  const ark = tool({ name: 'a', parameters: type({ s: 'string' }), execute: ({ s }) => [s] })
  expectTypeOf(await ark.run({ s: '' })).toEqualTypeOf<string[]>()
  expectTypeOf(await tool({ name: 'a', execute() {} }).run({})).toEqualTypeOf<null>()
  const raw = rawTool({ name: 'a', parameters: { type: 'object' }, execute: ({ n }: { n: number }) => n > 0 })
  expectTypeOf(await raw.run({ n: 1 })).toEqualTypeOf<boolean>()
})

test('an output schema types the result and binds execute', async () => {
  const output = v.object({ size: v.pipe(v.string(), v.transform(Number)), kind: v.picklist(['a', 'b']) })
  const typed = tool({ name: 'a', output, execute: async (_input) => ({ size: '1', kind: 'a' }) })
  expectTypeOf(await typed.run({})).toEqualTypeOf<{ size: number; kind: 'a' | 'b' }>()
  const withContext = tool({
    name: 'a',
    parameters: v.object({ n: v.number() }),
    output: v.number(),
    execute(input, ctx: ToolContext<{ factor: number }>) {
      expectTypeOf(input).toEqualTypeOf<{ n: number }>()
      return input.n * ctx.context.factor
    },
  })
  // @ts-expect-error: no context
  await withContext.run({ n: 1 })
  // @ts-expect-error: size must be a string
  tool({ name: 'a', output, execute: () => ({ size: 1, kind: 'a' }) })
})

test('plain objects need no cast, inline or in a variable', () => {
  const parameters = { type: 'object', properties: { q: { type: 'string' } } }
  const nested = { type: 'function', function: { name: 'b', parameters }, execute: ({ q }: { q: string }) => q }
  const agent = createAgent({
    runner,
    tools: [
      weather,
      nested,
      { name: 'a', description: 'A', parameters, execute: ({ q }, ctx) => [q, ctx.toolCallId] },
      { type: 'function', function: { name: 'c', parameters }, execute: async (input) => input },
    ],
    plugins: [{ name: 'p', extendTools: ({ state }) => (state.on ? [weather, nested] : []) }],
  })
  void run(agent, 'hi')
})

test('output is typed only when the turn is done', async () => {
  const result = await run(createAgent({ runner, tools: [weather], output: z.object({ ok: z.boolean() }) }), 'hi')
  expectTypeOf(result.output).toEqualTypeOf<{ ok: boolean } | undefined>()
  if (result.status === 'done') expectTypeOf(result.output).toEqualTypeOf<{ ok: boolean }>()
  for (const each of resultsOf(result, weather)) if (each.ok) expectTypeOf(each.output.tempC).toEqualTypeOf<number>()
  for await (const event of stream(createAgent({ runner }), 'hi')) {
    if (event.type === 'turn.end') expectTypeOf(event.result.output).toEqualTypeOf<string | undefined>()
  }
  const once = await callModel({ runner, messages: 'hi', tools: [weather], output: v.number() })
  expectTypeOf(once.output).toEqualTypeOf<number | undefined>()
})

test('run requires the context that tools, plugins and sub-agents ask for', async () => {
  const needsDb = tool({ name: 'a', execute: (_, ctx: ToolContext<{ db: string }>) => ctx.context.db })
  const needsUser = { name: 'b', execute: (_: unknown, ctx: ToolContext<{ user: number }>) => ctx.context.user }
  const needsPlan: AgentPlugin<{ plan: string }> = { name: 'p', extendInstructions: ({ context }) => context.plan }
  const child = createAgent({ runner, tools: [needsDb, weather] })
  const agent = createAgent({
    runner,
    tools: [asTool(child, { name: 'child' }), needsUser],
    plugins: [needsPlan, { name: 'q', onEvent: (event) => event.type }],
    stopConditions: [stepCountIs(2), { type: 'custom', check: ({ context }) => context.user > 0 }],
    dynamicParams: ({ context }) => ({ model: context.db }),
  })
  await run(agent, 'hi', { context: { db: '', user: 1, plan: '' } })
  // @ts-expect-error: no options
  await run(agent, 'hi')
  // @ts-expect-error: no db
  await run(agent, 'hi', { context: { user: 1, plan: '' } })
  // @ts-expect-error: no user
  stream(agent, 'hi', { context: { db: '', plan: '' } })
  // @ts-expect-error: no plan
  await run(agent, 'hi', { context: { db: '', user: 1 } })
  // @ts-expect-error: no context
  await needsDb.run({})
  await callModel({ runner, messages: 'hi', tools: [needsDb], context: { db: '' } })
  // @ts-expect-error: no context
  await callModel({ runner, messages: 'hi', tools: [needsDb] })
  expectTypeOf(agent).toExtend<Agent>()
  expectTypeOf(needsDb).toExtend<Tool>()
})

test('loosely typed lists ask for no context', async () => {
  const tools: Tool[] = [weather]
  const anyTools: ToolLike[] = [weather]
  const plugins: AgentPlugin[] = []
  await run(createAgent({ runner, tools, plugins }), 'hi')
  await run(createAgent({ runner, tools: anyTools }), 'hi')
  await run(createAgent({ runner, tools: [] }), 'hi', { context: 1 })
})

test('state and sub-agents keep their types', async () => {
  const agent = createAgent({ runner, initialState: { agentName: 'a', n: 1 }, output: v.object({ fr: v.string() }) })
  expectTypeOf(agent.state.get().n).toEqualTypeOf<number>()
  // @ts-expect-error: n is a number
  agent.state.update({ n: 'x' })
  expectTypeOf(await asTool(agent).run({ input: '' })).toEqualTypeOf<{ fr: string }>()
  asTool(agent, {
    parameters: v.object({ text: v.string() }),
    toAgentInput: (input) => (expectTypeOf(input).toEqualTypeOf<{ text: string }>(), input.text),
  })
  // @ts-expect-error: a sub-agent takes no retries
  asTool(agent, { retries: 1 })
})

test('a tool keeps its name, and an agent its tools', () => {
  expectTypeOf(weather.name).toEqualTypeOf<'weather'>()
  const flow = durableTool({ name: 'flow', execute: () => 1 })
  const child = asTool(createAgent({ runner }), { name: 'child' })
  const agent = createAgent({
    runner,
    tools: [weather, flow, child, rawTool({ name: 'raw' }), { ...weather, cache: true }],
  })
  expectTypeOf(agent.tools[0]!.name).toEqualTypeOf<'weather' | 'flow' | 'child' | 'raw'>()
  expectTypeOf(withPlugins(agent, [{ name: 'p' }])).toEqualTypeOf(agent)
})

test('a stop condition names a tool that the agent can have', () => {
  createAgent({
    runner,
    tools: [weather],
    stopConditions: [hasToolCall('weather'), hasToolError(), hasToolCall(`${1}` as string)],
  })
  // @ts-expect-error: no such tool
  createAgent({ runner, tools: [weather], stopConditions: [hasToolCall('wether')] })
  // @ts-expect-error: no such tool
  createAgent({ runner, tools: [weather], stopConditions: [hasToolError('wether')] })
  const stopConditions = [hasToolCall('added')]
  const plugin: AgentPlugin = { name: 'p' }
  createAgent({ runner, tools: [weather], stopConditions, plugins: [plugin] })
  createAgent({
    runner,
    tools: [weather],
    stopConditions,
    plugins: [{ name: 'p', extendTools: ({ state }) => (state.on ? [] : []) }],
  })
  createAgent({ runner, tools: [weather], stopConditions, dynamicParams: () => ({ tools: [] }) })
  createAgent({ runner, tools: [weather], stopConditions, dynamicParams: ({ tools }) => ({ tools }) })
  createAgent({ runner, tools: [weather, { name: 'added' }], stopConditions })
  const loose: StopCondition[] = [hasToolCall('weather')]
  createAgent({ runner, tools: [weather], stopConditions: loose })
})

test("a provider's tool is typed by its parameters, and keeps its name", () => {
  const bash = providerTool({
    name: 'bash',
    definition: { type: 'bash_20250124', name: 'bash' },
    parameters: v.object({ command: v.string() }),
    approval: (input) => expectTypeOf(input).toEqualTypeOf<{ command: string }>(),
    execute: (input) => input.command,
  })
  expectTypeOf(bash.run).returns.resolves.toEqualTypeOf<string>()
  // @ts-expect-error: no such tool
  createAgent({ runner, tools: [weather, bash], stopConditions: [hasToolCall('bsh')] })
})

test("a reason is one of Pawl's or of the agent's own, and a code one of Pawl's", async () => {
  const plain = await run(createAgent({ runner, tools: [weather], stopConditions: [stepCountIs(1)] }), 'hi')
  // @ts-expect-error: misspelt
  void (plain.reason === 'budgett')
  const agent = createAgent({
    runner,
    stopConditions: [stepCountIs(1), { type: 'bored', check: ({ iterations }) => iterations > 1 }],
  })
  const { reason } = await run(agent, 'hi')
  void [reason === 'bored', reason === 'budget', reason === 'deadline']
  // @ts-expect-error: misspelt
  void (reason === 'bord')
  void ((await run(createAgent({ runner, tools: [handoff(agent)] }), 'hi')).reason === 'bored')
  // @ts-expect-error: misspelt
  void (new PawlError('').code === 'thread_bussy')
})

test('tools that hooks give have their context too', async () => {
  const needsDb = tool({ name: 'db', execute: (_, ctx: ToolContext<{ db: string }>) => ctx.context.db })
  // @ts-expect-error: the plugin's context has no db
  const _plugin: AgentPlugin<{ userId: string }> = { name: 'p', extendTools: () => [needsDb] }
  const agents = [
    createAgent({ runner, dynamicParams: () => ({ tools: [needsDb] }) }),
    createAgent({ runner, dynamicParams: async ({ iterations }) => (iterations ? { tools: [needsDb] } : undefined) }),
    createAgent({ runner, plugins: [{ name: 'p', dynamicParams: () => ({ tools: [needsDb] }) }] }),
  ] as const
  for (const agent of agents) await run(agent, 'hi', { context: { db: '' } })
  // @ts-expect-error: no context
  await run(agents[0], 'hi')
  // @ts-expect-error: no context
  await run(agents[1], 'hi')
  // @ts-expect-error: no context
  await run(agents[2], 'hi')
})

test('dynamicParams returns only what a step can take', async () => {
  await run(
    createAgent({ runner, dynamicParams: ({ iterations }) => (iterations ? { toolChoice: 'none' } : {}) }),
    'hi',
  )
  await run(createAgent({ runner, dynamicParams: ({ tools }) => ({ tools: tools.slice(1) }) }), 'hi')
  createAgent({ runner, dynamicParams: ({ setState }) => setState({ a: 1 }) })
  createAgent({
    runner,
    async dynamicParams({ iterations }) {
      if (iterations === 1) return { reasoningEffort: 'low' }
      if (iterations === 2) return { toolChoice: { name: 'a' } }
    },
  })
  // @ts-expect-error: topP is not an option
  createAgent({ runner, dynamicParams: () => ({ temperature: 1, topP: 0.5 }) })
  // @ts-expect-error: topP is not an option
  createAgent({ runner, dynamicParams: async ({ iterations }) => (iterations ? { temperature: 1, topP: 0.5 } : {}) })
})

test('a state key has the type of its schema', () => {
  const notes = stateKey('notes', v.array(v.string()), [])
  tool({
    name: 'note',
    execute(_, ctx) {
      expectTypeOf(notes.get(ctx)).toEqualTypeOf<string[]>()
      notes.set(ctx, (current) => [...current, 'a'])
      // @ts-expect-error: not a list
      notes.set(ctx, 'a')
    },
  })
  createAgent({ runner, initialState: { n: 1 }, dynamicParams: (progress) => notes.set(progress, notes.get(progress)) })
})

test('an output is typed as the JSON that it becomes', async () => {
  const execute = () => ({
    id: 1n,
    map: new Map([['a', new Set([1])]]),
    error: new Error(),
    file: new Uint8Array(),
    who: { name: '', message: '' },
  })
  expectTypeOf(await tool({ name: 'a', execute }).run({})).toEqualTypeOf<{
    id: string
    map: [string, number[]][]
    error: { name: string; message: string; cause?: unknown }
    file: string
    who: { name: string; message: string }
  }>()
})
