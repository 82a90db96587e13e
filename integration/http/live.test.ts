import Database from 'better-sqlite3'
import { run } from 'pawl'
import { sqlite } from 'pawl/storage'
import { describe, expect, test } from 'vitest'
import { followAt } from '../../packages/http/test/follower.ts'
import { shop, slowTool } from '../../packages/http/test/shop.ts'
import { protocols } from './clients.ts'
import { eventually, forbidClientWarnings, visit } from './serving.ts'

forbidClientWarnings()

describe.each(protocols)('$name', (protocol) => {
  describe.each(['the same store', 'another store on its database'])('a turn that runs on %s', (where) => {
    /** The model has called a tool, has said "One two", and says the rest when it is released. */
    async function inMidSentence() {
      const { slow, started, release } = slowTool()
      async function runner({ items, emit }: any) {
        if (items.length === 1) return { items: [{ type: 'tool_call', id: 'c', name: 'look_up', arguments: '{}' }] }
        for (const delta of ['One', ' two']) emit({ type: 'text.delta', delta })
        await slow.execute()
        emit({ type: 'text.delta', delta: ' three.' })
        return { items: [{ type: 'message', role: 'assistant', content: 'One two three.' }] }
      }
      const database = new Database(':memory:')
      const served = sqlite(database)
      const running = where === 'the same store' ? served : sqlite(database)
      const site = await visit(protocol, { thread: () => served.thread('t') }, shop([], { runner }))
      const turn = run(site.agent, 'Count', { thread: running.thread('t'), turnId: 'm' })
      await started
      return { ...site, turn, release }
    }

    test.each(['join', 'carryOn'] as const)(
      'gives a reloaded tab the words so far, and each once (%s)',
      async (how) => {
        const { newTab, turn, release } = await inMidSentence()
        const tab = await newTab()
        const joining = tab[how]()
        await eventually(() => expect(tab.lines()).toEqual(['user: Count', 'assistant: One two']))
        release()
        await Promise.all([turn, joining])
        expect([tab.lines(), tab.outputs()]).toEqual([['user: Count', 'assistant: One two three.'], ['shipped']])
        expect(JSON.stringify(tab.messages())).not.toContain('cutShort')
      },
    )

    test('gives a follower the words so far, and after a Stop marks them as cut short', async () => {
      const { url, turn, stop, newTab } = await inMidSentence()
      const { frames, messages } = await followAt((request) => fetch(url + new URL(request.url).search))
      await eventually(() => expect(JSON.stringify(messages())).toContain('"One two"'))
      expect(JSON.stringify(frames)).not.toContain('cutShort')
      const tab = await newTab()
      const joining = tab.join()
      await eventually(() => expect(tab.lines()).toHaveLength(2))
      await Promise.all([stop(), turn, joining])
      const history = await (await fetch(`${url}?threadId=t`)).json()
      await eventually(() => expect(messages()).toEqual(history.messages))
      for (const each of [tab, await newTab()]) {
        expect(each.lines()).toEqual(['user: Count', 'assistant: One two'])
        expect(JSON.stringify(each.messages())).toContain('"cutShort":true')
      }
    })
  })
})
