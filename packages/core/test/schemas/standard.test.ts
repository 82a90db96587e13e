import { toStandardJsonSchema } from '@valibot/to-json-schema'
import { type } from 'arktype'
import { ConfigError, createAgent, run, tool } from 'pawl'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import * as mini from 'zod/mini'

const define = (parameters, options = {}) =>
  tool({ name: 'book', description: 'Books.', parameters, execute: () => 'booked', ...options })
const shown = (parameters) => define(parameters).function.parameters as any

/** Has a model call the tool, and gives what `execute` got and what the model was told. */
async function call(parameters, args, options = {}) {
  const inputs: any[] = []
  const book = define(parameters, { ...options, execute: (input) => inputs.push(input) })
  const runner = mockRunner().enqueueToolCall('book', args).enqueueResponse({ content: 'Done.' })
  const { toolResults } = await run(createAgent({ runner, tools: [book] }), 'Go')
  return { inputs, code: toolResults[0].code, error: toolResults[0].error }
}

describe.each([
  ['Valibot', v.object({ guest: v.object({ age: v.number() }), nights: v.optional(v.number(), 1) })],
  ['Zod', z.object({ guest: z.object({ age: z.number() }), nights: z.number().default(1) })],
  ['ArkType', type({ guest: { age: 'number' }, nights: 'number = 1' })],
])('%s', (_name, schema) => {
  test('the model is shown the input side', () => {
    expect(shown(schema)).toEqual({
      type: 'object',
      properties: {
        guest: { type: 'object', properties: { age: { type: 'number' } }, required: ['age'] },
        nights: { type: 'number', default: 1 },
      },
      required: ['guest'],
    })
  })

  test('execute gets the output side', async () => {
    expect((await call(schema, { guest: { age: 3 } })).inputs).toEqual([{ guest: { age: 3 }, nights: 1 }])
  })

  test('a wrong field is named, with what was expected, and nothing runs', async () => {
    expect(await call(schema, { guest: { age: 'x' } })).toEqual({
      inputs: [],
      code: 'invalid_input',
      error: expect.stringMatching(/guest\.age: .*number/),
    })
  })
})

describe('dates', () => {
  const when = '2031-05-06T07:08:09.000Z'

  test.each([
    ['a Valibot pipe', v.object({ at: v.pipe(v.string(), v.isoTimestamp(), v.toDate(), v.minValue(new Date(0))) })],
    ['z.coerce.date', z.object({ at: z.coerce.date() })],
    ['an optional z.coerce.date', z.object({ at: z.coerce.date().optional() })],
    ['z.preprocess', z.object({ at: z.preprocess((text) => new Date(text as string), z.date()) })],
    ['a Zod transform', z.object({ at: z.iso.datetime().transform((text) => new Date(text)) })],
    ['an ArkType morph', type({ at: 'string.date.iso.parse' })],
  ])('%s takes a date-time string and gives execute a Date', async (_name, schema) => {
    expect(shown(schema).properties.at).toEqual({ type: 'string', format: 'date-time' })
    expect((await call(schema, { at: when })).inputs).toEqual([{ at: new Date(when) }])
  })

  test('isoDateTime is not shown as a format whose every value it would refuse', () => {
    const { format, pattern } = shown(v.object({ at: v.pipe(v.string(), v.isoDateTime()) })).properties.at
    expect(format).toBeUndefined()
    expect('2031-05-06T07:08').toMatch(new RegExp(pattern))
  })
})

describe('a type with no JSON form', () => {
  const inValibot = (at) => v.object({ stays: v.array(v.object({ at: v.optional(at) })) })
  const inZod = (at) => z.object({ stays: z.array(z.object({ at: at.optional() })) })
  const inArkType = (at) => type({ stays: type({ 'at?': at }).array() })

  test.each([
    ...[v.date(), v.bigint(), v.set(v.string()), v.custom(() => true), v.literal(1n)].map(inValibot),
    inValibot(v.pipe(v.date(), v.description('When'))),
    inValibot(v.union([v.string(), v.date()])),
    toStandardJsonSchema(inValibot(v.date())),
    ...[z.date(), z.bigint(), z.map(z.string(), z.string()), z.instanceof(URL), z.file()].map(inZod),
    ...['Date', 'bigint', 'Map', 'Date > 0', '1n'].map(inArkType),
  ])('is refused with the tool and the path (%#)', (schema) => {
    expect(() => define(schema)).toThrow(ConfigError)
    expect(() => define(schema)).toThrow(/"book".*"stays\.at".*no JSON form.*jsonSchema/)
  })

  test('is allowed in an output, which no model is shown', async () => {
    const book = define(v.object({}), { output: v.object({ at: v.date() }), execute: () => ({ at: new Date(0) }) })
    expect(await book.run({})).toEqual({ at: '1970-01-01T00:00:00.000Z' })
  })

  test.each([
    v.object({ note: v.optional(v.union([v.string(), v.undefined()])) }),
    z.object({ note: z.union([z.string(), z.undefined()]).optional() }),
    type({ 'note?': 'string | undefined' }),
  ])('undefined in a union is only left out (%#)', (schema) => {
    expect([{ anyOf: [{ type: 'string' }] }, { type: 'string' }]).toContainEqual(shown(schema).properties.note)
  })
})

test('zod/mini is told to give jsonSchema, and then works', async () => {
  const schema = mini.object({ city: mini.string() })
  expect(() => define(schema)).toThrow(/"book".*jsonSchema.*z\.toJSONSchema/)
  const jsonSchema = mini.toJSONSchema(schema, { io: 'input' })
  expect(define(schema, { jsonSchema }).function.parameters).toMatchObject({ required: ['city'] })
  expect((await call(schema, { city: 1 }, { jsonSchema })).code).toBe('invalid_input')
})

test('checks with no JSON form are left out of what is shown, and still apply', async () => {
  const code = v.pipe(
    v.string(),
    v.trim(),
    v.regex(/^[a-z]+$/i),
    v.check((text) => text !== 'no', 'Not that'),
  )
  const schema = v.object({ code })
  expect(shown(schema).properties.code).toEqual({ type: 'string' })
  expect((await call(schema, { code: ' Yes ' })).inputs).toEqual([{ code: 'Yes' }])
  expect(await call(schema, { code: 'no' })).toMatchObject({ inputs: [], error: expect.stringContaining('Not that') })
})

test('a library’s own pattern for a format is left out, and a user’s is kept', () => {
  expect(shown(z.object({ to: z.email() })).properties.to).toEqual({ type: 'string', format: 'email' })
  for (const schema of [
    z.object({ to: z.email().regex(/@acme$/) }),
    v.object({ to: v.pipe(v.string(), v.email(), v.regex(/@acme$/)) }),
    type({ to: 'string.email & /@acme$/' }),
  ]) {
    expect(JSON.stringify(shown(schema))).toContain('@acme$')
  }
})

test('v.required and records with listed keys are described', () => {
  const schema = v.required(v.object({ a: v.optional(v.string()), b: v.record(v.picklist(['x']), v.number()) }))
  expect(shown(schema)).toMatchObject({
    properties: { a: { type: 'string' }, b: { additionalProperties: { type: 'number' } } },
    required: ['a', 'b'],
  })
})

test('a check that throws or rejects is an issue for the model', async () => {
  const schema = v.objectAsync({
    id: v.pipeAsync(
      v.string(),
      v.checkAsync(() => Promise.reject(new Error('db down'))),
    ),
  })
  expect(await call(schema, { id: 'a' })).toEqual({
    inputs: [],
    code: 'invalid_input',
    error: expect.stringContaining('db down'),
  })
})

test.each([
  v.object({ to: v.union([v.object({ email: v.string() }), v.object({ phone: v.string() })]) }),
  z.object({ to: z.union([z.object({ email: z.string() }), z.object({ phone: z.string() })]) }),
])('a failed union says what each member wanted (%#)', async (schema) => {
  expect((await call(schema, { to: {} })).error).toMatch(/to: .*email: .*phone: /)
})

test('a failed ArkType union is told in its own words', async () => {
  const { error } = await call(type({ ids: 'string[] | boolean[]' }), { ids: [1] })
  expect(error).toMatch(/ids: .*string or boolean/)
})

test('issues are bounded in count and length', async () => {
  const { error } = await call(v.object({ ids: v.array(v.number()) }), { ids: Array(50).fill('x'.repeat(2000)) })
  expect(error).toContain('ids.9: ')
  expect(error).not.toContain('ids.10: ')
  expect(error!.length).toBeLessThan(5000)
})

test('a Valibot description reaches the model even if it follows a transform', () => {
  const at = v.pipe(v.string(), v.isoTimestamp(), v.toDate(), v.description('When'))
  const count = v.pipe(v.optional(v.string()), v.transform(Number), v.description('How many'))
  expect(shown(v.object({ at, inner: v.object({ until: v.optional(at), count }) })).properties).toMatchObject({
    at: { format: 'date-time', description: 'When' },
    inner: { properties: { until: { description: 'When' }, count: { description: 'How many' } } },
  })
})
