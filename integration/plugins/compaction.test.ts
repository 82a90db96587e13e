import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { countTokens as cl100k } from 'gpt-tokenizer/encoding/cl100k_base'
import { countTokens as o200k } from 'gpt-tokenizer/encoding/o200k_base'
import { createAgent, memoryThread, readThread, run } from 'pawl'
import { chat } from 'pawl/chat'
import { compaction } from 'pawl/plugins'
import { expect, test } from 'vitest'

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')
const hashes = (encoding) =>
  Array.from({ length: 900 }, (_, at) => createHash('sha256').update(`${at}`).digest(encoding)).join('')
const translation = (language) =>
  Object.values(JSON.parse(read(`node_modules/typescript/lib/${language}/diagnosticMessages.generated.json`))).join(' ')

const texts = [
  read('LICENSE').repeat(30),
  read('node_modules/minisearch/src/MiniSearch.ts'),
  read('../shared/schemas/bfcl-search.json'),
  hashes('hex'),
  hashes('base64'),
  '😀🚀👨‍👩‍👧🇩🇿'.repeat(2000),
  ...['de', 'pl', 'tr', 'ru', 'ja', 'ko', 'zh-cn'].map(translation),
]

/** The kind of text changes every 20 turns, so that whole requests are of one kind. Now and then it is huge. */
function sample(turn, length) {
  const text = texts[Math.floor(turn / 20) % texts.length]
  return text.slice(turn * 7, turn * 7 + (turn % 47 === 0 ? 20_000 : length)).toWellFormed()
}

test('by two real tokenizers, a 500-turn thread in many scripts never sends a request past its limit', async () => {
  const maxTokens = 4000
  const sizes = { agent: [], summariser: [] }
  let turn = 0

  /** `chat()` against a stand-in that counts each body, and reports no usage for the plugin to learn from. */
  function runner(model, reply) {
    async function fetch(url, init) {
      const { messages, tools = [] } = await new Request(url, init).json()
      const said = messages.map(({ content, tool_calls }) => (content ?? '') + (JSON.stringify(tool_calls) ?? ''))
      const text = JSON.stringify(tools) + said.join('\n')
      sizes[model].push(Math.max(cl100k(text), o200k(text)) + 4 * messages.length)
      const chunk = { choices: [{ index: 0, delta: reply(messages.at(-1)), finish_reason: 'stop' }] }
      return new Response(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`, {
        headers: { 'content-type': 'text/event-stream' },
      })
    }
    return chat({ model, apiKey: 'none', baseURL: 'http://127.0.0.1/v1', fetch })
  }

  let asked = -1
  const call = () => ({ index: 0, id: `call_${(asked = turn)}`, function: { name: 'look', arguments: '{}' } })
  const start = () =>
    createAgent({
      runner: runner('agent', () =>
        turn % 3 || asked === turn ? { content: sample(turn, 80) } : { tool_calls: [call()] },
      ),
      tools: [{ name: 'look', description: texts[0].slice(0, 1000), execute: () => sample(turn, 600) }],
      plugins: [compaction({ runner: runner('summariser', () => ({ content: sample(turn, 300) })), maxTokens })],
    })

  let [agent, thread] = [start(), memoryThread()]
  for (; turn < 500; turn++) {
    if (turn % 100 === 99) [agent, thread] = [start(), memoryThread(JSON.parse(JSON.stringify(await thread.read())))]
    await run(agent, sample(turn, 150), { thread })
  }
  for (const [model, sent] of Object.entries(sizes)) {
    console.log(`${model}: ${sent.length} requests, the largest of ${Math.max(...sent)} tokens`)
    expect(Math.max(...sent)).toBeLessThanOrEqual(maxTokens)
    expect(Math.max(...sent)).toBeGreaterThan(maxTokens / 2)
  }
  const { turns } = await readThread(thread)
  expect(turns.map(({ input }) => input[0].content)).toEqual(Array.from({ length: 500 }, (_, at) => sample(at, 150)))
})
