// A model with no state, so that any number of turns can share it. It looks the user's message up, step after step,
// then answers with the results it was sent. So a result that is lost, repeated or another turn's gives a wrong answer.
import { range } from '../measure.js'
import { chat, split } from './model.js'

/** The tool that the model calls, as the adapters take it. */
export const lookUp = {
  name: 'look_up',
  description: 'Looks something up.',
  execute: async ({ query, limit }) => `[${query} #${limit}]`,
}

/** The right answer to `prompt` in a turn of `steps`. */
export const answerTo = (prompt, steps) => range(steps - 1, (i) => `[${prompt} #${i}]`).join('')

/** The SSE events that answer a request, in a turn of `steps`. */
export function replyTo({ messages }, steps) {
  const turn = messages.slice(messages.findLastIndex(({ role }) => role === 'user'))
  const results = turn.filter(({ role }) => role === 'tool').map(({ content }) => content)
  if (results.length >= steps - 1) return chat({ text: split(results.join(''), 5) })
  const [query, limit] = [turn[0].content, results.length]
  const args = split(JSON.stringify({ query, limit }), 20)
  return chat({ call: { id: `call_${query}_${limit}`, name: lookUp.name, args } })
}
