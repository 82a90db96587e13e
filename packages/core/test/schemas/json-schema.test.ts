import fc from 'fast-check'
import { ConfigError, createAgent, rawTool, run, ToolInputValidationError } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { rejection, scripted } from '../support.ts'

const define = (parameters) => rawTool({ name: 'raw', description: 'Raw.', parameters, execute: () => 'ran' })

/** `ran`, or why not. */
const verdict = (schema, data): Promise<unknown> =>
  define(schema)
    .run(data)
    .catch((error) => (error instanceof ToolInputValidationError ? error.message : Promise.reject(error)))

const nest = (levels, wrap, core) => Array.from({ length: levels }).reduce(wrap, core)

test.each([
  [{ properties: { a: { items: { type: 'integer' } } } }, { a: [1, 1.5] }, 'a.1: must be integer, not number'],
  [{ required: ['city'] }, {}, 'city: is missing'],
  [{ additionalProperties: false }, { extra: 1 }, 'extra: is not allowed'],
  [{ properties: { unit: { enum: ['C', 'F'] } } }, { unit: 'K' }, 'unit: must be "C" or "F"'],
  [{ anyOf: [{ required: ['a'] }, { required: ['b'] }] }, {}, '(a: is missing, or b: is missing)'],
  [{ maxLength: 1 }, '😀😀', 'must have at most 1 characters'],
  [{ multipleOf: 0.01 }, 0.075, 'must be a multiple of 0.01'],
  [{ items: [{ type: 'string' }], additionalItems: false }, ['a', 'b'], '1: is not allowed'],
  [{ dependencies: { a: ['b'] } }, { a: 1 }, 'b: is missing'],
  [{ definitions: { n: { $id: '#n', minimum: 2 } }, $ref: '#n' }, 1, 'must be at least 2'],
  [false, {}, 'must not fit'],
])('%j refuses %j and says why', async (schema, data, reason) => {
  expect(await verdict(schema, data)).toContain(reason)
})

test.each([
  [true, 1],
  [{ multipleOf: 0.01 }, 19.99],
  [{ maxLength: 1 }, '😀'],
  [{ format: 'email', 'x-vendor': 1 }, 'formats only describe'],
  [{ pattern: '^[\\w-.]+\\_$' }, 'a-b_'],
  [{ pattern: '^(\\d?-)\\\\1$' }, '1-\\1'],
])('%j accepts %j', async (schema, data) => {
  expect(await verdict(schema, data)).toBe('ran')
})

test('keywords beside $ref apply, except in draft 7', async () => {
  const schema = { definitions: { n: { type: 'number' } }, $ref: '#/definitions/n', minimum: 5 }
  expect(await verdict(schema, 1)).toContain('at least 5')
  expect(await verdict({ ...schema, $schema: 'http://json-schema.org/draft-07/schema#' }, 1)).toBe('ran')
})

test('a tool keeps its own copy of the schema', async () => {
  const schema = { type: 'object', required: ['a'] }
  const raw = define(schema)
  schema.required.pop()
  await expect(raw.run({})).rejects.toThrow('a: is missing')
})

describe('what cannot be checked is refused at definition', () => {
  test.each([
    [{ $ref: 'https://example.com/a.json' }, '$ref'],
    [{ $ref: '#/$defs/missing' }, '$ref'],
    [{ $ref: '#/__proto__' }, '$ref'],
    [{ $recursiveRef: '#' }, '$recursiveRef'],
    [{ $schema: 'https://example.com/dialect' }, '$schema'],
    [{ pattern: '(' }, 'pattern'],
    [{ pattern: '(a)\\1' }, 'pattern'],
    [{ pattern: '\\p{L}\\_' }, 'pattern'],
    [{ patternProperties: { '[': {} } }, 'patternProperties'],
    [{ type: 'dict' }, 'type'],
    [{ type: [] }, 'type'],
    [{ required: true }, 'required'],
    [{ minimum: '1' }, 'minimum'],
    [{ exclusiveMinimum: true }, 'exclusiveMinimum'],
    [{ minLength: -1 }, 'minLength'],
    [{ multipleOf: 0 }, 'multipleOf'],
    [{ enum: 'a' }, 'enum'],
    [{ anyOf: [] }, 'anyOf'],
    [{ items: 'string' }, 'items'],
    [{ properties: { b: null } }, 'properties/b'],
  ])('%j, by its path', (a, keyword) => {
    const defining = () => define({ properties: { a } })
    expect(defining).toThrow(ConfigError)
    expect(defining).toThrow(`"#/properties/a/${keyword}"`)
    expect(defining).toThrow('"raw"')
  })

  test('references that never reach a value', () => {
    const $defs = { a: { anyOf: [{ $ref: '#/$defs/b' }] }, b: { not: { $ref: '#/$defs/a' } } }
    expect(() => define({ $defs })).toThrow('refers to itself without end')
  })

  test.each([v.string(), z.string()])('a shape of Standard Schemas, which would accept anything (%#)', (city) => {
    expect(() => define({ city })).toThrow('Give one whole Standard Schema')
  })

  test.each([200, 100_000])('a schema %i levels deep', (levels) => {
    expect(() => define(nest(levels, (items) => ({ items }), {}))).toThrow(/"raw".*nested/)
  })

  test('an object that holds itself', () => {
    const schema: any = {}
    schema.items = schema
    expect(() => define(schema)).toThrow(ConfigError)
  })
})

describe('hostile schemas and data', () => {
  test('names from Object.prototype are ordinary keys', async () => {
    const schema = JSON.parse('{"properties":{"__proto__":{"type":"number"}},"additionalProperties":false}')
    expect(await verdict(schema, JSON.parse('{"__proto__":1}'))).toBe('ran')
    expect(await verdict(schema, JSON.parse('{"__proto__":{"a":1}}'))).toContain('__proto__: must be number')
    expect(await verdict(schema, { constructor: 1 })).toContain('constructor: is not allowed')
    expect(await verdict({ required: ['toString'] }, {})).toContain('toString: is missing')
  })

  test('very deep data is refused, even under not', async () => {
    const $defs = { list: { items: { $ref: '#/$defs/list' } } }
    const deep = (levels) => nest(levels, (inner) => [inner], [])
    expect(await verdict({ $defs, $ref: '#/$defs/list' }, deep(200))).toBe('ran')
    expect(await verdict({ $defs, not: { $ref: '#/$defs/list' } }, deep(100_000))).toContain('nested too deeply')
  })

  test('references that double at each of 100 levels take no time', async () => {
    const $defs: any = { 100: { type: 'string' } }
    for (let at = 0; at < 100; at++) $defs[at] = { anyOf: Array(2).fill({ $ref: `#/$defs/${at + 1}` }) }
    expect(await verdict({ $defs, $ref: '#/$defs/0' }, 'a')).toBe('ran')
    expect(await verdict({ $defs, $ref: '#/$defs/0' }, 1)).toContain('alternatives')
  })

  test.each(['^(a+)+$', '^(a|a)*$', '^(\\w+\\s?)*$', 'a*a*a*a*a*a*b', '^(?=(a*)*$)'])(
    '/%s/ cannot hang',
    async (pattern) => {
      expect(await verdict({ pattern }, `${'a'.repeat(5000)}!`)).toContain('must match')
    },
  )

  test('a pattern that is slow all the same is given up on', async () => {
    expect(await verdict({ pattern: '(a?){999999999}b' }, 'a'.repeat(1000))).toContain('takes too long')
  })
})

test('patterns agree with the built-in engine', async () => {
  const atoms = String.raw`a b . \d \w \. [ab] [^a] [\]|)] \p{L} \u0061 \x62 \u{1F600} \uD83D\uDE00 😀`.split(' ')
  const quantifier = fc.constantFrom('', '', '', '*', '+', '?', '*?', '{2}', '{0}', '{1,}', '{1,2}', '{0,3}?')
  const { pattern } = fc.letrec<any>((tie) => ({
    piece: fc.oneof(
      { maxDepth: 3 },
      fc.tuple(fc.constantFrom(...atoms), quantifier),
      fc.tuple(fc.constantFrom('^', '$', '\\b', '|')),
      fc.tuple(fc.constantFrom('(', '(?:'), tie('pattern'), fc.constant(')'), quantifier),
      fc.tuple(fc.constantFrom('(?=', '(?!', '(?<=', '(?<!'), tie('pattern'), fc.constant(')')),
    ),
    pattern: fc.array(tie('piece'), { maxLength: 3 }).map((pieces) => pieces.flat().join('')),
  }))
  const text = fc.string({ unit: fc.constantFrom('a', 'a', 'b', '1', '.', ']', '\n', '😀'), maxLength: 5 })
  const property = fc.asyncProperty(pattern, fc.array(text, { minLength: 5 }), async (body, texts) => {
    // A lookbehind, even an empty one, keeps a pattern from the built-in engine.
    const sources = [`^(?<all>${body})$`, `(?:^|[^])(?:${body})`]
    for (const source of [...sources, ...sources.map((one) => `${one}(?<=)`)]) {
      for (const one of texts) {
        expect((await verdict({ pattern: source }, one)) === 'ran').toBe(new RegExp(source, 'u').test(one))
      }
    }
  })
  await fc.assert(property, { seed: 4, numRuns: 300 })
})

describe('a JSON Schema that cannot be checked, outside rawTool', () => {
  const schema = { type: 'dict' }
  const plain = { name: 'save', parameters: schema, execute: () => 'ran' }

  test.each([
    ["a plain object's parameters", { tools: [plain] }, /"save".*type/],
    ["a plain object's output", { tools: [{ ...plain, parameters: {}, output: schema }] }, /"save".*type/],
    ["an agent's output", { output: schema }, /output.*type/],
  ])('in %s is refused when the agent is made', (_where, options, message) => {
    const making = () => createAgent({ runner: scripted(), ...options })
    expect(making).toThrow(ConfigError)
    expect(making).toThrow(message)
  })

  test('in a tool from a hook is refused before any model call', async () => {
    const runner = scripted()
    const error = await rejection(run(createAgent({ runner, dynamicParams: () => ({ tools: [plain] }) }), 'Go'))
    expect([error.message, runner.requests]).toEqual([expect.stringMatching(/"save".*type/), []])
  })
})
