import fc from 'fast-check'
import { ConfigError, rawTool } from 'pawl'
import { outputSchemaFor, rewriteSchema } from 'pawl/runner-kit'
import { describe, expect, test } from 'vitest'
import { expectObjectRoot, expectStrict } from './schema-rules.ts'

const owner = 'The tool "t"'
const loose = (schema, dialect: any = 'openai'): any => rewriteSchema(schema, { dialect, strict: false, owner })
const strict = (schema, dialect: any = 'openai'): any => rewriteSchema(schema, { dialect, strict: true, owner })
const object = (properties, required = Object.keys(properties)) => ({ type: 'object', properties, required })
const accept = (parameters, data) =>
  rawTool({ name: 't', description: 'T.', parameters, execute: () => 'ran' }).run(data)
const nest = (levels, wrap, core) => Array.from({ length: levels }).reduce(wrap, core)
const fields = (count, schema) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`f${at}`, schema]))
const string = { type: 'string' }
const nothing = { type: 'null' }

test('a rewrite is made once for each schema, dialect and mode', () => {
  const schema = object({ a: string }, [])
  expect(strict(schema)).toBe(strict(schema))
  expect(new Set([strict(schema), loose(schema), strict(schema, 'anthropic')]).size).toBe(3)
})

describe.each(['openai', 'anthropic'])('not strict, for %s', (dialect) => {
  test('only $schema goes from a schema that is acceptable', () => {
    const schema = {
      ...object({ $schema: { oneOf: [string, { $ref: '#/definitions/n' }] }, b: { const: { $ref: '#' } } }),
      definitions: { n: { type: 'number', minimum: 1 } },
    }
    const rewritten = loose({ $schema: 'http://json-schema.org/draft-07/schema#', ...schema }, dialect)
    expect(rewritten.schema).toEqual(schema)
    expect(rewritten.restore('{ "a": null }')).toBe('{ "a": null }')
  })

  test('a recursive union at the root is wrapped, and means the same', async () => {
    const { schema, restore } = loose({ anyOf: [string, { type: 'array', items: { $ref: '#' } }] }, dialect)
    expectObjectRoot(schema, dialect)
    expect(JSON.stringify(schema)).not.toContain('"#"')
    await accept(schema, { value: ['a', ['b']] })
    await expect(accept(schema, { value: [{ value: 'a' }] })).rejects.toThrow('value')
    expect(restore('{"value":["a",["b"]]}')).toBe('["a",["b"]]')
    expect(restore('[ "a" ]')).toBe('[ "a" ]')
  })

  test('a root that is only a reference to an object is not wrapped', () => {
    const node = object({ next: { $ref: '#/$defs/node' } }, [])
    expect(loose({ $ref: '#/$defs/node', $defs: { node } }, dialect).schema).toEqual({ ...node, $defs: { node } })
  })

  test('the copy of the root does not replace a definition', async () => {
    const { schema } = loose(
      { ...object({ a: { $ref: '#' }, b: { $ref: '#/$defs/root' } }, []), $defs: { root: string } },
      dialect,
    )
    expect(await accept(schema, { a: { b: 'x' } })).toBe('ran')
  })

  test('a draft 7 tuple becomes prefixItems', () => {
    const { schema } = loose(object({ a: { type: 'array', items: [string], additionalItems: false } }), dialect)
    expect(schema.properties.a).toEqual({ type: 'array', prefixItems: [string], items: false })
  })
})

test('OpenAI gets items on every array and properties on the root', () => {
  expect(loose(object({ a: { type: 'array' } })).schema.properties.a.items).toEqual({})
  expect(loose({}).schema).toEqual({ type: 'object', properties: {} })
})

describe('strict', () => {
  const bounded = object(
    {
      a: { type: 'string', description: 'A link.', format: 'uri', minLength: 2, default: 'x', pattern: '^(?!a)' },
      n: { type: 'integer', minimum: 1 },
    },
    ['n'],
  )

  test('for OpenAI, optional becomes nullable and what is refused moves into the description', () => {
    const description = 'A link.\n{"format":"uri","minLength":2,"default":"x","pattern":"^(?!a)"}'
    expect(strict(bounded).schema).toEqual({
      ...object({ a: { anyOf: [{ ...string, description }, nothing] }, n: { type: 'integer', minimum: 1 } }),
      additionalProperties: false,
    })
  })

  test('for Anthropic, optional stays optional and no null is removed', () => {
    const a = { ...string, format: 'uri', default: 'x', description: 'A link.\n{"minLength":2,"pattern":"^(?!a)"}' }
    const { schema, restore } = strict(bounded, 'anthropic')
    expect(schema).toEqual({
      ...object({ a, n: { type: 'integer', description: '{"minimum":1}' } }, ['n']),
      additionalProperties: false,
    })
    expect(restore('{"a":null}')).toBe('{"a":null}')
  })

  test.each(['openai', 'anthropic'])('for %s, allOf and a union beside properties are merged', async (dialect) => {
    const to = { ...object({ a: string, b: string }, []), oneOf: [{ required: ['a'] }, { required: ['b'] }] }
    const source = { allOf: [{ $ref: '#/$defs/base' }, object({ to })], $defs: { base: object({ id: string }) } }
    const { schema } = strict(source, dialect)
    expectStrict(schema, dialect)
    await accept(schema, { value: { id: '1', to: { a: 'x', b: 'y' } } })
    await expect(accept(schema, { value: { id: '1', to: { a: null, b: null } } })).rejects.toThrow('value.to')
  })

  test.each([
    ['openai', 'is a record', { type: 'object', additionalProperties: string }],
    ['openai', 'is a record', { type: 'object' }],
    ['openai', 'is a record', { ...object({ a: string }), patternProperties: { '^x': string } }],
    ['openai', 'has no type', {}],
    ['openai', 'has no type', true],
    ['openai', 'has no type', { type: 'array' }],
    ['openai', 'has no type', { ...object({ a: string }), if: {}, else: object({ b: string }) }],
    ['openai', 'lists objects', { enum: [{ a: 1 }] }],
    ['openai', 'refers to', { $ref: '#anchor' }],
    ['openai', 'under an \\$id', { $id: 'inner', ...object({ a: { $ref: '#' } }) }],
    ['openai', '5000 properties', object(fields(4999, string))],
    ['openai', '10 levels', nest(9, (a) => object({ a }), string)],
    ['openai', '1000 enum values', { enum: Object.keys(fields(1001, 0)) }],
    ['openai', '120000 characters', { const: 'x'.repeat(120_000) }],
    ['openai', '100000 parts', { allOf: Array(30).fill({ anyOf: [string, string] }) }],
    ['anthropic', 'is recursive', { $ref: '#' }],
    ['anthropic', '24 optional properties', object(fields(25, string), [])],
    ['anthropic', '16 unions', object(fields(17, { type: ['string', 'null'] }))],
  ])('%s: "%s" names the owner and the path (%#)', (dialect, reason, inner) => {
    const rewriting = () => strict(object({ outer: object({ inner }) }), dialect)
    expect(rewriting).toThrow(ConfigError)
    expect(rewriting).toThrow(new RegExp(`^${owner}.*"outer\\.inner.*${reason}`))
  })

  test('a schema right at the caps is accepted', () => {
    for (const schema of [object(fields(5000, string)), nest(10, (a) => object({ a }), string), object({})]) {
      expectStrict(strict(schema).schema, 'openai')
    }
  })
})

describe('restore', () => {
  const member = (kind) => object({ kind: { const: kind }, note: string, next: { $ref: '#/$defs/link' } }, ['kind'])
  const chain = {
    ...object({ head: { $ref: '#/$defs/link' } }),
    $defs: { link: { oneOf: [member('a'), member('b')] } },
  }
  const links = (levels) => `{"head":${'{"kind":"b","note":null,"next":'.repeat(levels)}null${'}'.repeat(levels)}}`

  test.each(['{"head": {"note": null', '', '{ "head": null }', '{ "head": { "kind": "a", "note": "null" } }'])(
    'leaves %j as it is',
    (text) => expect(strict(chain).restore(text)).toBe(text),
  )

  test('follows a recursive union 100 levels down', () => {
    expect(strict(chain).restore(links(100))).toBe(
      `{"head":${'{"kind":"b","next":'.repeat(99)}{"kind":"b"}${'}'.repeat(100)}`,
    )
  })

  test('leaves input that is too deep to read as it is', () => {
    expect(strict(chain).restore(links(100_000))).toBe(links(100_000))
  })

  test('keeps what does not fit, for validation to report, and still removes the fillers', () => {
    const restored = strict(chain).restore('{"head":{"kind":"a","note":5,"next":null,"__proto__":null}}')
    expect(restored).toBe('{"head":{"kind":"a","note":5,"__proto__":null}}')
  })
})

test('any value survives the round trip through a strict schema', async () => {
  // A case is a schema with a value twice over: as the user's schema wants it, and as a strict model writes it.
  const plain = (schema, value) => ({ schema, value, written: value })
  const leaf = fc.oneof(
    fc.string().map((text) => plain({ type: 'string', maxLength: 99 }, text)),
    fc.integer().map((number) => plain({ type: 'integer' }, number)),
    fc.constantFrom('x', null).map((value) => ({ ...plain({ enum: ['x', null] }, value), nullable: true })),
    fc.constantFrom(1.5, null).map((value) => ({ ...plain({ $ref: '#/$defs/maybe' }, value), nullable: true })),
  )
  const toObject = (entries, tag?) => {
    const all = tag ? [...entries, ['tag', plain({ const: tag }, tag), 'required']] : entries
    const pick = (kept, take) => Object.fromEntries(kept.map(([key, one, mode]) => [key, take(one, mode)]))
    return {
      schema: object(
        pick(all, (one) => one.schema),
        all.filter((entry) => entry[2] === 'required').map(([key]) => key),
      ),
      value: pick(
        all.filter(([, one, mode]) => mode !== 'absent' || one.nullable),
        (one, mode) => (mode === 'absent' ? null : one.value),
      ),
      written: pick(all, (one, mode) => (mode === 'absent' ? null : one.written)),
    }
  }
  const { any } = fc.letrec<any>((tie) => ({
    entries: fc.uniqueArray(
      fc.tuple(
        fc.constantFrom('a', 'value', 'constructor', '__proto__'),
        tie('any'),
        fc.constantFrom('required', 'present', 'absent'),
      ),
      { minLength: 1, maxLength: 3, selector: ([key]) => key },
    ),
    any: fc.oneof(
      { maxDepth: 3, depthIdentifier: 'any' },
      leaf,
      tie('entries').map((entries) => toObject(entries)),
      tie('any').map((one) => ({
        schema: { type: 'array', items: one.schema },
        value: [one.value],
        written: [one.written],
      })),
      tie('any').map((one) => ({ ...one, schema: { anyOf: [one.schema, nothing] }, nullable: true })),
      tie('any').map((one) => ({ ...one, schema: { allOf: [one.schema], description: 'Wrapped.' } })),
      fc.tuple(tie('entries'), tie('entries'), fc.nat(1)).map(([first, second, chosen]) => {
        const members = [toObject(first, 'first'), toObject(second, 'second')]
        return { ...members[chosen], schema: { oneOf: members.map((one) => one.schema) } }
      }),
    ),
  }))
  const property = fc.asyncProperty(any, async (one: any) => {
    const source = { ...one.schema, $defs: { maybe: { type: ['number', 'null'] } } }
    const { schema, restore } = strict(source)
    const written = source.type === 'object' ? one.written : { value: one.written }
    expectStrict(schema, 'openai')
    await accept(schema, written)
    const restored = restore(JSON.stringify(written))
    expect(restored).toBe(JSON.stringify(one.value))
    await accept(source, JSON.parse(restored))
  })
  await fc.assert(property, { seed: 4, numRuns: 400 })
})

test('an unknown dialect is refused', () => {
  expect(() => loose(object({}), 'gemini')).toThrow(/^rewriteSchema.*"dialect" must be/)
  expect(() => outputSchemaFor(object({}), { dialect: 'gemini' })).toThrow(/^outputSchemaFor.*"dialect" must be/)
})
