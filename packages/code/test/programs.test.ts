import { readFileSync } from 'node:fs'
import { approve, ConfigError, createAgent, deny, DuplicateToolError, run, tool } from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { mcp } from 'pawl/mcp'
import * as v from 'valibot'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { call, deferred, reopen, scripted, spyTool } from '../../core/test/support.ts'
import { definition, linked, serverOf } from '../../mcp/test/servers.ts'
import { programmer, resultOf, sandbox, valueOf } from './support.ts'

const echo = tool({ name: 'echo', parameters: v.looseObject({}), readOnly: true, execute: (input) => input })

afterEach(() => vi.useRealTimers())

describe('a program', () => {
  test('calls tools, and the model sees only what it returns and logs', async () => {
    const list = spyTool('list', {}, () => ['kept', 'private'])
    const runner = scripted(call('run_code', { code: `console.log('n', { n: 2 }); return (await tools.list())[0]` }))
    await run(createAgent({ runner, tools: [codeMode({ tools: [list], sandbox })] }), 'Go')
    expect(runner.requests[0].tools.map((each) => each.function.name)).toEqual(['run_code'])
    expect(runner.requests[1].items.at(-1).output).toEqual({ result: 'kept', logs: ['n {"n":2}'] })
    expect(JSON.stringify(runner.requests[1].items)).not.toContain('private')
  })

  test.each([
    [
      'TypeScript',
      'interface A { n: number }\nenum E { One = 1 }\nconst f = <T,>(x: T): T => x\nreturn f<A>({ n: E.One }).n!',
    ],
    ['a Markdown fence', '```ts\nreturn 1\n```\n'],
    ['a longer fence around a shorter one', '````JavaScript\r\nreturn "```".length - 2\r\n````'],
    ['a fence on one line', '```return 1```'],
    ['a function that is defined after its use', 'return one()\nasync function one() { return 1 }'],
    ['a comment on its last line', 'return 1 // done'],
    ['Windows line ends', 'const n = 1\r\nreturn n\r\n'],
  ])('may be written with %s', async (_name, code) => {
    expect(await valueOf(code)).toBe(1)
  })

  test.each(['get-sum', '3d', '__proto__', 'constructor', 'then', 'delete', 'new'])(
    'can call a tool named %s',
    async (name) => {
      expect(await valueOf(`return tools['${name}']()`, { tools: [spyTool(name)] })).toBe(`${name} ran`)
    },
  )

  test('can call the tools of an MCP server, and pause for their approval', async () => {
    const client = await linked(serverOf([definition('get-sum'), definition('files/delete')]))
    const tools = await mcp(client, { approval: ['files/delete'] }).extendTools()
    const agent = programmer(`return [await tools['get-sum'](), await tools['${tools[1].name}']()]`, { tools })
    const { thread, pending } = await run(agent, 'Go')
    const { toolResults } = await run(agent, approve(pending[0].id), { thread })
    expect(toolResults[0].output.result).toEqual(['get-sum', 'files/delete'])
  })

  test('keeps any text whole on its way out and in', async () => {
    const text = 'a\0b\ud83d "é" \u2028 😀'
    expect(await valueOf(`return tools.echo({ text: ${JSON.stringify(text)} })`, { tools: [echo] })).toEqual({ text })
  })

  test('can return what JSON would turn into {}', async () => {
    expect(await valueOf(`return [new Map([['a', 1]]), new Set([2]), 3n, new TypeError('no')]`)).toEqual([
      { a: 1 },
      [2],
      '3',
      { name: 'TypeError', message: 'no' },
    ])
  })

  test('can catch a failed call, and read its code', async () => {
    const strict = spyTool('strict', { parameters: v.object({ n: v.number() }) })
    const code = `try { await tools.strict({ n: 'x' }) } catch (e) { return [e instanceof Error, e.code, e.toolName] }`
    expect(await valueOf(code, { tools: [strict] })).toEqual([true, 'invalid_input', 'strict'])
  })

  test('gives a call its arguments as they were when it was made', async () => {
    const code = `const input = { n: 1 }; const sent = tools.echo(input); input.n = 2; return sent`
    expect(await valueOf(code, { tools: [echo] })).toEqual({ n: 1 })
  })

  test.each([
    ['a call of its main function', (body) => `async function main(): Promise<string> { ${body} }\nmain()`],
    ['such a call with a catch', (body) => `const main = async () => { ${body} };\nmain().catch(console.error);`],
    ['a function that calls itself at once', (body) => `(async () => { ${body} })() // go`],
  ])('that ends in %s is waited for, across a pause', async (_name, wrap) => {
    const [look, pay] = [spyTool('look'), spyTool('pay', { approval: true })]
    const agent = programmer(wrap('await tools.look(); return tools.pay()'), { tools: [look, pay] })
    const { thread, pending } = await run(agent, 'Go')
    const { toolResults } = await run(agent, approve(pending[0].id), { thread: await reopen(thread) })
    expect(toolResults[0].output).toEqual({ result: 'pay ran' })
    expect(look.execute).toHaveBeenCalledOnce()
  })

  test.each(['await tools.list()', 'tools.list()'])('that ends in %s shows the model none of it', async (code) => {
    expect(await valueOf(code, { tools: [spyTool('list')] })).toBe(null)
  })

  test('is told of the failures that it neither awaited nor caught', async () => {
    const pay = spyTool('pay', {}, ({ id }) => Promise.reject(new Error(`${id} declined`)))
    const code = `tools.pay({ id: 'a' })
      const later = tools.pay({ id: 'b' })
      await tools.pay({ id: 'c' }).catch(() => {})
      await later.catch(() => {})
      return 'all paid'`
    expect((await resultOf(code, { tools: [pay], toolConcurrency: 1 })).output).toEqual({
      result: 'all paid',
      notes: ['Nothing awaited or caught these errors: ToolCallError: a declined (from pay)'],
    })
  })

  test('can log anything, with any method of console', async () => {
    const code = `const a = { n: 1n }; a.self = a
      console.time('t'); console.group(a); console.assert(true, 'no'); console.assert(false, 'yes'); console.groupEnd()
      console.trace([Promise.resolve()], undefined, null); console.timeEnd('t')`
    expect((await resultOf(code)).output.logs).toEqual([
      '{"n":"1","self":"[Shown above]"}',
      'Assertion failed: yes',
      '["[Promise: await it]"] undefined null',
    ])
  })

  test('is told when it has returned nothing', async () => {
    expect((await resultOf('async () => 1')).output.notes).toEqual([expect.stringContaining('use `return`')])
  })

  test('has its result and its log cut at their limits, and is told so', async () => {
    const { output } = await resultOf(`for (let n = 0; n < 1e4; n++) console.log(n); return '😀'.repeat(1e5)`)
    expect(output.result).toHaveLength(32_001)
    expect(output.result.isWellFormed()).toBe(true)
    expect(output.notes).toEqual([expect.stringContaining('cut from 200002 to 32000')])
    expect(output.logs.join('\n').length).toBeLessThan(8100)
    expect(output.logs.at(-1)).toContain('cut at 8000')
  })

  test('names the calls that it leaves unfinished', async () => {
    const pay = spyTool('pay', { approval: true })
    const code = `return Promise.race([tools.pay({ amount: 5 }), tools.echo({ first: true })])`
    expect((await resultOf(code, { tools: [pay, echo] })).output).toEqual({
      result: { first: true },
      notes: [expect.stringContaining('unfinished: pay({"amount":5}).')],
    })
    expect(pay.execute).not.toHaveBeenCalled()
  })
})

describe('a failure', () => {
  test.each([
    ['const a = 1\nconst b = = 2\nreturn a', /^SyntaxError: .*\nAt line 2: const b = = 2/],
    ['const a = 1\nif (a) {\n', /^SyntaxError: .*\nAt line 2: if/],
    ['let a\nlet a', /^SyntaxError: .*\nAt line 2: let a/],
    ['\nimport fs from "fs"\nreturn fs', /^SyntaxError: .*\nAt line 2: import.*\n.*needs no import/],
    ['export default async function () {}', /^SyntaxError: .*\nAt line 1: export.*\n.*body of a function/],
    ['async function main() {\n  null.a\n}\nmain()', /^TypeError: .*\nAt line 2: null.a/],
    ['await Promise.any([Promise.reject(new Error("no"))])', /^AggregateError.*: Error: no/],
    ['type A = {\n  n: 1\n}\nconst a: A = null\na.n', /^TypeError: .*\nAt line 5: a.n/],
    ['```js\nthrow new Error("no")\n```', /^Error: no\nAt line 2: throw/],
    ['throw { reason: 1 }', /^Uncaught {"reason":1}/],
    ['throw null', /^Uncaught null/],
    ['\nawait tools.ecko()', /no tool "ecko". The tools are \["echo"\].\nAt line 2/],
    ['\nawait tools.echo(5)', /^ToolCallError: .*\nAt line 2/s],
    ['return [tools.echo()]', /A promise was used as a value. Await it/],
    ['const a = {}; a.a = a; return a', /ran to its end, but its result is not JSON.*circular/],
    ['await new Promise(() => {})', /a promise that nothing can settle/],
    [`return ${'['.repeat(40_000)}${']'.repeat(40_000)}`, /^SyntaxError/],
  ])('names its cause and its line (%#)', async (code, error) => {
    expect(await resultOf(code, { tools: [echo] })).toMatchObject({
      code: 'failed',
      error: expect.stringMatching(error),
    })
  })

  test('comes with the logs and the effects that stand', async () => {
    const code = `await tools.pay({ amount: 5 })\nconsole.log('paid')\nthrow new RangeError('too far')`
    const { error } = await resultOf(code, { tools: [spyTool('pay')] })
    expect(error).toMatch(/^RangeError: too far\nAt line 3: throw .*\nLogs:\npaid\s.*pay/s)
  })

  test('shows how far a run of writes got, by the arguments of the last ones', async () => {
    const pay = spyTool('pay', {}, ({ id }) => (id === 30 ? Promise.reject(new Error('no')) : 'paid'))
    const code = 'for (let id = 0; ; id++) await tools.pay(await tools.echo({ id }))'
    const { error } = await resultOf(code, { tools: [pay, echo] })
    expect(error).toMatch(/after 30 writes, the last of them pay\({"id":20}\), .*pay\({"id":29}\)\. It had already/)
    expect(error.split('The program has ended')[1]).not.toContain('echo')
  })

  test('is short, however much is thrown', async () => {
    expect((await resultOf(`throw new Error('x'.repeat(1e6))`)).error.length).toBeLessThan(2300)
  })

  test('is given at once for a program that is too long', async () => {
    expect(await resultOf(';'.repeat(100_001))).toMatchObject({ code: 'invalid_input' })
  })
})

describe('a pause', () => {
  test('runs no catch or finally, and the program carries on without repeating a call or a log line', async () => {
    const [look, pay, tidy] = [spyTool('look'), spyTool('pay', { approval: true }), spyTool('tidy')]
    const code = `console.log(await tools.look())
      try { return await tools.pay() } catch { return 'caught' } finally { await tools.tidy() }`
    const agent = () => programmer(code, { tools: [look, pay, tidy] })
    const { thread, pending } = await run(agent(), 'Go')
    expect(pending).toMatchObject([{ toolName: 'pay' }])
    expect(tidy.execute).not.toHaveBeenCalled()

    const approved = await run(agent(), approve(pending[0].id), { thread: await reopen(thread) })
    expect(approved.toolResults[0].output).toEqual({ result: 'pay ran', logs: ['look ran'] })
    expect([look, pay, tidy].map(({ execute }) => execute.mock.calls.length)).toEqual([1, 1, 1])
    const denied = await run(agent(), deny(pending[0].id), { thread })
    expect(denied.toolResults[0].output.result).toBe('caught')
  })

  test('leaves Math.random and the clock as they were, and the clock then moves on', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: 1e12 })
    const pay = spyTool('pay', { approval: true }, (input) => input)
    const code = `const before = { random: Math.random(), now: Date.now(), hour: new Date().getHours() }
      return [before, await tools.pay(before), Date.now()]`
    const { thread, pending } = await run(programmer(code, { tools: [pay] }), 'Go')
    vi.setSystemTime(1e12 + 86_400_000)
    const { toolResults } = await run(programmer(code, { tools: [pay] }), approve(pending[0].id), { thread })
    const before = { random: pending[0].input.random, now: 1e12, hour: 1 }
    expect(toolResults[0].output.result).toEqual([before, before, 1e12 + 86_400_000])
  })

  test('does not make two programs draw the same numbers, even in the same millisecond', async () => {
    vi.useFakeTimers({ toFake: ['Date'] })
    const draw = () => valueOf('return Array.from({ length: 500 }, Math.random)')
    const drawn = [...(await draw()), ...(await draw())]
    expect(new Set(drawn).size).toBe(1000)
    expect(drawn.every((n) => n >= 0 && n < 1)).toBe(true)
    expect(drawn.filter((n) => n < 0.5).length).toBeGreaterThan(350)
    expect(drawn.filter((n) => n >= 0.5).length).toBeGreaterThan(350)
  })
})

describe('the sandbox', () => {
  test('has no global of the host, by any route', async () => {
    const names = [
      'process',
      'require',
      'fetch',
      'WebSocket',
      'WebAssembly',
      'setTimeout',
      'std',
      'os',
      'host',
      'WeakRef',
    ]
    const code = `const output = await tools.echo(), error = await tools.echo(5).catch((e) => e)
      const routes = [tools.echo, console.log, Math.random, output.constructor, error.constructor]
      const globals = [globalThis, ...routes.map((route) => route.constructor('return globalThis')())]
      return [globals.flatMap((each) => ${JSON.stringify(names)}.filter((name) => name in each)), error.stack]`
    const [found, stack] = await valueOf(code, { tools: [echo] })
    expect(found).toEqual([])
    expect(stack).not.toContain('packages')
  })

  test('loads no module', async () => {
    expect((await resultOf(`return import('node:fs')`)).error).toContain("could not load module 'node:fs'")
  })

  test('cannot call a tool of the agent that it was not given', async () => {
    const secret = spyTool('secret')
    const runner = scripted(call('run_code', { code: `Object.prototype.secret = 1; await tools.secret()` }))
    const agent = createAgent({ runner, tools: [secret, codeMode({ tools: [echo], sandbox })] })
    expect((await run(agent, 'Go')).toolResults[0].error).toContain('no tool "secret"')
    expect(secret.execute).not.toHaveBeenCalled()
  })

  test('shares nothing with the program of another thread that runs at the same time', async () => {
    const [entered, gate] = [deferred(), deferred()]
    const wait = spyTool('wait', {}, () => (entered.resolve(), gate.promise))
    const first = valueOf(`globalThis.a = Object.prototype.b = 1; await tools.wait(); return a`, { tools: [wait] })
    await entered.promise
    expect(await valueOf('return [typeof a, typeof {}.b]')).toEqual(['undefined', 'undefined'])
    gate.resolve()
    expect(await first).toBe(1)
  })

  const small = { instructions: 100_000, calls: 20, memoryBytes: 4 * 2 ** 20 }
  test.each([
    ['an endless loop', '\nconsole.log(1)\nwhile (true);', undefined, /10000000 instructions.*\nAt line 2.*\nLogs:\n1/],
    ['a loop that catches', 'for (;;) try { for (;;); } catch {} finally {}', small, /instructions/],
    ['a loop inside promise executors', 'for (;;) new Promise(() => { for (;;); })', small, /instructions/],
    ['a loop of rejections', 'for (;;) Promise.reject(1)', small, /instructions|memory/],
    ['a loop of awaits', 'for (;;) await 0', small, /instructions/],
    ['a loop in a getter of the result', 'return { get a() { for (;;); } }', small, /instructions/],
    ['a pattern that backtracks', `/(a+)+$/.test('a'.repeat(60) + 'b')`, small, /instructions/],
    ['an endless run of calls', '\nfor (;;) try { await tools.echo() } catch {}', undefined, /1000 calls.\nAt line 2/],
    ['an endless run of calls that are not awaited', 'for (;;) tools.echo()', small, /20 calls/],
    ['huge arguments', `const a = 'x'.repeat(5e5); for (;;) await tools.echo({ a })`, small, /bytes of arguments/],
    ['a memory bomb', `\nfor (const a = []; ; ) try { a.push('x'.repeat(1e6)) } catch {}`, undefined, /33554432 bytes/],
    ['a bomb of small objects', 'let a; for (;;) a = { a }', { memoryBytes: 2 ** 20 }, /bytes of memory/],
    ['deep recursion', '\nconst f = () => f()\nf()', undefined, /call stack size exceeded\nAt line 2/],
    ['deep recursion of an async function', 'const f = async () => await f(); await f()', undefined, /stack/],
    ['deeply nested JSON', `JSON.parse('['.repeat(1e5))`, undefined, /stack/],
    ['a deeply nested result', 'let a = []; for (let n = 0; n < 1e4; n++) a = [a]; return a', undefined, /stack/],
  ])('ends %s as a failed result, and the next turn works', async (_name, code, limits, error) => {
    const first = await run(programmer(code, { tools: [echo], limits }), 'Go')
    expect(first).toMatchObject({ status: 'done', toolResults: [{ ok: false, error: expect.stringMatching(error) }] })
    const next = await run(programmer('return tools.echo({ n: 1 })', { tools: [echo] }), 'Go', { thread: first.thread })
    expect(next.toolResults[0].output).toEqual({ result: { n: 1 } })
  })

  test('allows exactly as many calls as its limit, and starts none of a batch that is past it', async () => {
    const pay = spyTool('pay')
    const batch = (length) => `await Promise.all(Array.from({ length: ${length} }, () => tools.pay()))`
    expect((await resultOf(batch(4), { tools: [pay], limits: { calls: 3 } })).ok).toBe(false)
    expect(pay.execute).not.toHaveBeenCalled()
    expect((await resultOf(batch(3), { tools: [pay], limits: { calls: 3 } })).ok).toBe(true)
  })
})

describe('the options', () => {
  test('take the WebAssembly as bytes or as a module', async () => {
    const bytes = readFileSync('node_modules/quickjs-wasi/quickjs.wasm')
    for (const wasm of [bytes, new WebAssembly.Module(bytes)]) {
      expect(await codeMode({ tools: [], sandbox: quickjs({ wasm }) }).run({ code: 'return 1' })).toEqual({ result: 1 })
    }
  })

  test.each([
    [() => codeMode({ tools: [] }), ConfigError, '"sandbox" is missing'],
    [() => codeMode({ tools: [], sandbox: quickjs }), ConfigError, 'the result of quickjs()'],
    [
      () => codeMode({ tools: [], sandbox, limits: { calls: 0 } }),
      ConfigError,
      '"limits.calls" must be a whole number',
    ],
    [() => codeMode({ tools: [], sandbox, limits: { memory: 1 } }), ConfigError, '"limits.memory" is not an option'],
    [() => codeMode({ tools: [{ name: 'mcp', extendTools() {} }], sandbox }), ConfigError, 'extendTools(ctx)'],
    [() => codeMode({ tools: [echo, echo], sandbox }), DuplicateToolError, 'two tools named "echo"'],
    [() => quickjs({ wasm: './quickjs.wasm' }), ConfigError, 'the module or the bytes'],
  ])('are checked (%#)', (make, type, message) => {
    expect(make).toThrow(type)
    expect(make).toThrow(message)
  })
})
