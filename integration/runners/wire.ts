import Ajv from 'ajv/dist/2020.js'
import { readdirSync, readFileSync } from 'node:fs'
import { expect } from 'vitest'

const wire = new URL('../../../shared/wire/', import.meta.url)
const read = (path) => readFileSync(new URL(path, wire), 'utf8')

/** Every recorded stream, with the SSE text and the expected values of each of its responses. */
export const recordings = ['chat', 'responses', 'messages'].flatMap((api) =>
  readdirSync(new URL(`recordings/${api}/`, wire))
    .filter((file) => file.endsWith('.jsonl'))
    .map((file) => {
      const name = `${api}/${file.replace('.jsonl', '')}`
      const lines = read(`recordings/${name}.jsonl`).split('\n')
      const responses = JSON.parse(read(`recordings/${name}.expected.json`)).responses.map((expected) => {
        const frame = (line) => `${api === 'chat' ? '' : `event: ${JSON.parse(line).type}\n`}data: ${line}\n\n`
        const events = lines.slice(expected.lines[0] - 1, expected.lines[1]).map(frame)
        return { expected, text: events.join('') + (api === 'chat' ? 'data: [DONE]\n\n' : '') }
      })
      return { api, name, responses }
    }),
)

/** The recordings whose response waits for a tool of OpenAI's that the client must run. */
export const waitForClient = [
  'apply-patch',
  'client-tool-search',
  'custom-tool',
  'local-shell',
  'mcp-approval-request',
].map((name) => `responses/openai-${name}`)

const ofType = (list, type) => list.filter((one) => one.type === type)
const joined = (list, type, field) =>
  ofType(list, type)
    .map((one) => one[field])
    .join('')

/** A runner's result in the terms of the expected values. */
export function summary({ items, finishReason }) {
  return {
    text: joined(items, 'message', 'content'),
    reasoning: joined(items, 'reasoning', 'text'),
    toolCalls: ofType(items, 'tool_call').map(({ id, name, arguments: text }) => ({
      id,
      name,
      arguments: JSON.parse(text),
    })),
    finishReason,
  }
}

/** What `summary` should give for a recorded response. */
export function expectedSummary({ text, reasoning, toolCalls, finishReason }) {
  const unusual = { length: 'length', refusal: 'filtered', pause_turn: 'continue' }
  return { text, reasoning, toolCalls, finishReason: unusual[finishReason] ?? 'stop' }
}

/** The text and reasoning that a runner's deltas add up to. */
export const streamed = ({ events }) => ({
  text: joined(events, 'text.delta', 'delta'),
  reasoning: joined(events, 'reasoning.delta', 'delta'),
})

/** The text that listeners should get: a result's messages, with a blank line between them. */
export const paragraphs = ({ items }) => items.flatMap((item) => item.content || []).join('\n\n')

let ajv

/** Fails unless a request to one of OpenAI's two APIs fits OpenAI's published schema. */
export function expectValidRequest({ url, body }) {
  if (url.endsWith('/messages')) return
  ajv ??= new Ajv({ strictTypes: false }).addSchema(JSON.parse(read('openai-schemas.json')))
  const validate = ajv.getSchema(
    `urn:wire:openai#/$defs/${url.endsWith('/responses') ? 'CreateResponse' : 'CreateChatCompletionRequest'}`,
  )
  expect(validate(body), JSON.stringify(body).slice(0, 3000)).toBe(true)
}
