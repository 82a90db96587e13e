import { createAgent, readThread, run } from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { compaction, toolSearch } from 'pawl/plugins'
import { mockRunner, replayRunner } from 'pawl/testing'
import { expect, test, vi } from 'vitest'
import { done, namesIn, summariser } from './models.ts'

test.each([
  ['a tool that a search found', (refund) => refund, { name: 'refund', arguments: '{}' }],
  [
    "a program's call",
    (refund) => codeMode({ tools: [refund], sandbox: quickjs() }),
    { name: 'run_code', arguments: '{"code":"return await tools.refund()"}' },
  ],
])('"never mind" withdraws %s, live and in a replay', async (_what, toolOf, call) => {
  const execute = vi.fn()
  const tool = toolOf({ name: 'refund', approval: true, execute })
  async function talk(runner) {
    const plugins = [toolSearch([tool]), compaction({ runner: summariser(), maxTokens: 8000 })]
    const agent = createAgent({ runner, plugins })
    const { thread, pending } = await run(agent, 'Refund me')
    expect(pending).toHaveLength(1)
    await run(agent, 'Never mind', { thread })
    expect(await readThread(thread)).toMatchObject({ status: 'done', pending: [] })
    return thread
  }
  const runner = mockRunner().enqueueToolCall('search_tools', { query: 'refund' }).enqueueToolCall('call_tool', call)
  await talk(
    replayRunner(
      await talk(runner.enqueueToolCall('withdraw_request', { toolCallId: 'call_2' }).enqueueResponse(done)),
    ),
  )
  expect(namesIn(runner.requests[2])).toEqual(['search_tools', 'call_tool', 'withdraw_request'])
  expect(execute).not.toHaveBeenCalled()
})
