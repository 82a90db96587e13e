import { createAgent, OutputError, rawTool, repeatedCalls, run } from 'pawl'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test } from 'vitest'
import { parseModelAnswer } from '../../src/define/contracts/arguments.ts'

/** Runs an agent whose model writes each of these arguments in a step of its own, and then answers. */
async function callWith(texts, toolOptions = {}, agentOptions = {}) {
  const inputs: unknown[] = []
  const pay = rawTool({ name: 'pay', parameters: {}, execute: (input) => inputs.push(input), ...toolOptions })
  const steps = texts.map((text, index) => ({ type: 'tool_call', id: `c${index}`, name: 'pay', arguments: text }))
  const runner = async () => ({ items: [steps.shift() ?? { type: 'message', role: 'assistant', content: 'Done.' }] })
  return { inputs, ...(await run(createAgent({ runner, tools: [pay], ...agentOptions }), 'Go')) }
}

describe('numbers', () => {
  test.each([
    '1311768467463790321',
    '-1311768467463790321',
    '1311768467463790321.0',
    '1311768467463790300',
    '9007199254740993',
    '1152921504606846976',
    '123456789012345678901234567890',
    '1e999',
    '-1.5E+999',
    '9'.repeat(400),
  ])('%s is refused before any approval, and the model is told to send a string', async (number) => {
    const text = `{"note":"a \\" and a \\\\","deep":[{"id":${number}}]}`
    const { inputs, pending, toolResults } = await callWith([text], { approval: true })
    expect({ inputs, pending }).toEqual({ inputs: [], pending: [] })
    expect(toolResults[0]).toMatchObject({ code: 'invalid_input', error: expect.stringContaining('as a string') })
    expect(toolResults[0].error).toContain(number.slice(0, 30))
  })

  test.each([
    '9007199254740991',
    '-9007199254740992',
    '1500000000000000000',
    '602000000000000000000000',
    '6.02e23',
    '1e-400',
    '0.12345678901234567890123',
    '1311768467463790321.5',
    '"1311768467463790321"',
    '"\\" 1e999"',
    '{"1311768467463790321":true}',
  ])('%s reaches the tool', async (value) => {
    expect((await callWith([`{"id":${value}}`])).inputs).toEqual([{ id: JSON.parse(value) }])
  })

  test('calls with two ids that round to one number are not repeats', async () => {
    const statusOf = async (...ids) => {
      const texts = ids.map((id) => `{"id":${id}}`)
      return (await callWith(texts, {}, { stopConditions: [repeatedCalls(2)] })).status
    }
    expect(await statusOf('1311768467463790321', '1311768467463790322')).toBe('done')
    expect(await statusOf('1311768467463790321', '1311768467463790321')).toBe('stopped')
  })

  test('a typed answer with a rounded id is never the output', async () => {
    const reply = { content: '{"id":1311768467463790321}' }
    const runner = mockRunner().enqueueResponse(reply).enqueueResponse(reply).enqueueResponse(reply)
    const running = run(createAgent({ runner, output: { type: 'object' } }), 'Go')
    await expect(running).rejects.toThrow(OutputError)
    await expect(running).rejects.toThrow('as a string')
  })
})

test.each(['', ' ', 'null', ' null\n'])('the arguments %j are an empty object', async (text) => {
  expect((await callWith([text])).inputs).toEqual([{}])
})

test('100 levels of nesting are read and 101 are refused, whatever brackets the strings hold', async () => {
  const nested = (levels) => `${'['.repeat(levels)}"[[["${']'.repeat(levels)}`
  const { toolResults } = await callWith([nested(100), nested(101)])
  expect(toolResults).toMatchObject([{ ok: true }, { error: expect.stringContaining('more than 100 levels') }])
})

describe('a typed answer in a code fence', () => {
  test.each([
    ['```json\n{"a":1}\n```', { a: 1 }],
    ['```\n{"a":1}\n```', { a: 1 }],
    ['\n``` JSON \r\n{\r\n "a": 1\r\n}\r\n```\r\n', { a: 1 }],
    ['```json{"a":1}```', { a: 1 }],
    ['```{"a":1}```', { a: 1 }],
    ['~~~json\n[1]\n~~~', [1]],
    ['````json\n{"a":1}\n````', { a: 1 }],
    ['```json\n{"a":1}', { a: 1 }],
    ['Here is the 5" one:\n\n  ```json\n  {"a":1}\n  ```\n\nAnything else?', { a: 1 }],
    ['```sh\necho "\n```\nIt printed:\n```json\n{"a":1}\n```', { a: 1 }],
    ['```json\n{"a":"\\"\\n```js\\n1\\n```"}\n```', { a: '"\n```js\n1\n```' }],
    ['{"a":"```json 1 ```"}', { a: '```json 1 ```' }],
    ['\uFEFF{"a":1}', { a: 1 }],
  ])('%j is read', (text, value) => {
    expect(parseModelAnswer(text)).toEqual({ ok: true, value })
  })

  test.each([
    ['```json\n{"a":1}\n```\nOr rather:\n```json\n{"a":2}\n```', '2 code blocks'],
    ['```json\n{"a":\n```', 'Not valid JSON'],
    ['```json\n{"id":1311768467463790321}\n```', 'as a string'],
    ['{"id":1311768467463790321,"note":"```1```"}', 'as a string'],
    ['{"note":"```1```",', 'Not valid JSON'],
    ['No idea.', 'Not valid JSON'],
  ])('%j is refused', (text, reason) => {
    expect(parseModelAnswer(text)).toEqual({ ok: false, issues: expect.stringContaining(reason) })
  })
})
