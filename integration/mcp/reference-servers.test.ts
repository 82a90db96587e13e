import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { approve, createAgent, memoryThread, run } from 'pawl'
import { mcp } from 'pawl/mcp'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test, vi } from 'vitest'
import { bridged, overHttp, overStdio, reference, startEverything, temporaryFolder } from './servers.ts'

const done = { content: 'Done.' }

async function turn(plugin, calls, options) {
  const runner = mockRunner()
    .enqueueToolCalls(calls.map(([name, args]) => ({ name, args })))
    .enqueueResponse(done)
  const result = await run(createAgent({ runner, plugins: [plugin] }), 'Go', options)
  return { ...result, tools: runner.requests[0].tools }
}

describe.each([
  ['stdio', () => overStdio(reference('everything'), 'stdio'), (folder) => overStdio(reference('filesystem'), folder)],
  [
    'HTTP',
    async () => overHttp((await startEverything()).port),
    async (folder) => overHttp(await bridged(reference('filesystem'), folder)),
  ],
])('over %s', (_transport, everything, filesystem) => {
  test("server-everything's ordinary tools are all usable, and text, images, structure, progress and abort get through", async () => {
    const client = await everything()
    const onSkip = vi.fn()
    const plugin = mcp(client, { prefix: 'all', onSkip })
    const progress = []
    const taskOnly = 'simulate-research-query'
    const { tools, toolResults } = await turn(
      plugin,
      [
        ['all_echo', { message: 'héllo 😀' }],
        ['all_get-tiny-image'],
        ['all_get-structured-content', { location: 'Chicago' }],
        ['all_get-resource-links', { count: 1 }],
        ['all_trigger-long-running-operation', { duration: 0.6, steps: 3 }],
        ['all_get-sum', { a: 'one', b: 2 }],
      ],
      { onEvent: (event) => event.type === 'tool.progress' && progress.push(event.data) },
    )
    expect(tools.map((tool) => tool.function.name)).toEqual(
      (await client.listTools()).tools.flatMap(({ name }) => (name === taskOnly ? [] : `all_${name}`)),
    )
    expect(onSkip.mock.calls).toEqual([[{ name: taskOnly, message: expect.stringContaining('only as a task') }]])
    expect(toolResults).toMatchObject([
      { output: 'Echo: héllo 😀' },
      {
        output: {
          parts: [
            { type: 'text' },
            { type: 'image', url: expect.stringMatching(/^data:image\/png;base64,iVBOR/) },
            { type: 'text' },
          ],
        },
      },
      { output: { temperature: expect.any(Number) } },
      { output: expect.stringContaining('(demo://') },
      { output: expect.stringContaining('completed') },
      { code: 'invalid_input' },
    ])
    expect(progress[0]).toEqual({ progress: 1, total: 3 })

    const controller = new AbortController()
    const onEvent = (event) => event.type === 'tool.progress' && controller.abort()
    const slow = ['all_trigger-long-running-operation', { duration: 600, steps: 6000 }]
    await expect(turn(plugin, [slow], { signal: controller.signal, onEvent })).rejects.toMatchObject({
      code: 'aborted',
    })
    expect((await turn(plugin, [['all_echo', { message: 'still here' }]])).toolResults[0].ok).toBe(true)
  })

  test('server-filesystem reads, reports errors, and writes only once a restarted agent is approved', async () => {
    const folder = temporaryFolder()
    const [note, copy, picture] = ['note.txt', 'copy.txt', 'a.png'].map((name) => join(folder, name))
    writeFileSync(note, 'A note')
    writeFileSync(picture, 'not really a picture')
    const start = () => mcp(() => filesystem(folder), { prefix: 'fs', approval: ['write_file'] })
    const first = start()
    const paused = await turn(first, [
      ['fs_read_text_file', { path: note }],
      ['fs_read_text_file', { path: join(folder, 'missing.txt') }],
      ['fs_read_media_file', { path: picture }],
      ['fs_write_file', { path: copy, content: 'A copy' }],
    ])
    await first.close()
    expect(existsSync(copy)).toBe(false)

    const agent = createAgent({ runner: mockRunner().enqueueResponse(done), plugins: [start()] })
    const thread = memoryThread(JSON.parse(JSON.stringify(await paused.thread.read())))
    expect((await run(agent, approve(paused.pending[0].id), { thread })).toolResults).toMatchObject([
      { output: { content: 'A note' } },
      { code: 'failed', error: expect.stringContaining('ENOENT') },
      { output: { parts: [{ type: 'image' }] } },
      { ok: true },
    ])
    expect(readFileSync(copy, 'utf8')).toBe('A copy')
  })
})

test('an HTTP server that has restarted gets a new session, and one that is down is named', async () => {
  const { port, stop } = await startEverything()
  const connect = vi.fn(() => overHttp(port))
  const plugin = mcp(connect, { prefix: 'all' })
  const echo = async (used) => (await turn(used, [['all_echo', { message: 'hi' }]])).toolResults[0]
  await echo(plugin)
  await stop()
  expect((await echo(plugin)).error).toMatch(/^The MCP server "all" (failed|cannot be reached)/)
  const { warnings } = await turn(
    mcp(() => overHttp(port), { prefix: 'all' }),
    [['all_echo']],
  )
  expect(warnings[0].message).toMatch(/"all" cannot be reached.*ECONNREFUSED/)
  await startEverything(port)
  expect((await echo(plugin)).output).toBe('Echo: hi')
  expect(connect).toHaveBeenCalledTimes(2)
})

test('a stdio server that is killed in a call fails that call, and is started again for the next', async () => {
  const connect = vi.fn(() => overStdio(reference('everything'), 'stdio'))
  const plugin = mcp(connect)
  let killing
  const kill = async () => process.kill((await connect.mock.results[0].value).transport.pid, 'SIGKILL')
  const onEvent = (event) => event.type === 'tool.progress' && (killing ??= kill())
  const cut = await turn(plugin, [['trigger-long-running-operation', { duration: 600, steps: 6000 }]], { onEvent })
  expect(cut.toolResults[0].error).toMatch(/everything" failed, and the call may have run/)
  expect((await turn(plugin, [['echo', { message: 'hi' }]])).toolResults[0].output).toBe('Echo: hi')
})

test('an HTTP server that is killed in a call fails that call', async () => {
  const { port, stop } = await startEverything()
  const onEvent = (event) => event.type === 'tool.progress' && stop()
  const plugin = mcp(() => overHttp(port))
  const cut = await turn(plugin, [['trigger-long-running-operation', { duration: 600, steps: 6000 }]], { onEvent })
  expect(cut.toolResults[0].error).toMatch(/everything" failed, and the call may have run: The connection ended/)
})
