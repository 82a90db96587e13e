import { readFileSync } from 'node:fs'
import { Ajv2020 } from 'ajv/dist/2020.js'
import { ConfigError, createAgent, rawTool, run } from 'pawl'
import { rewriteSchema } from 'pawl/runner-kit'
import { mockRunner } from 'pawl/testing'
import { expect, test } from 'vitest'
import { expectStrict } from '../../packages/runners/test/schema-rules.ts'

const file = new URL('../../../shared/schemas/bfcl-tools.json', import.meta.url)
const tools = JSON.parse(readFileSync(file, 'utf8')).map(({ name, description, parameters, examples }) => ({
  raw: rawTool({ name: name.replace(/[^\w-]/g, '_').slice(0, 64), description, parameters, execute: () => 'ran' }),
  examples,
}))

test('all 400 tools load, and their examples get the recorded verdict in a turn', async () => {
  const verdicts: unknown[] = []
  for (const { raw, examples } of tools) {
    for (const example of examples) {
      const runner = mockRunner()
        .enqueueToolCall(raw.function.name, example.arguments)
        .enqueueResponse({ content: 'Done.' })
      const [result] = (await run(createAgent({ runner, tools: [raw] }), 'Go')).toolResults
      expect(result.code, example.source).toBe(example.valid ? undefined : 'invalid_input')
      verdicts.push(result.ok)
    }
  }
  expect([tools.length, verdicts.length]).toEqual([400, 397])
})

test.each(['openai', 'anthropic'] as const)(
  'each strict form obeys the rules of %s, or is refused with its path',
  (dialect) => {
    let accepted = 0
    for (const { raw } of tools) {
      const { name, parameters } = raw.function
      try {
        expectStrict(rewriteSchema(parameters, { dialect, strict: true, owner: name }).schema, dialect)
        accepted++
      } catch (error) {
        if (!(error instanceof ConfigError)) throw error
        const [, owner, field] = /^(\S+) .*?"([^".]+)/.exec(error.message)!
        expect(owner).toBe(name)
        expect(Object.keys(parameters.properties)).toContain(field)
      }
    }
    expect(accepted).toBe(393)
  },
)

test('examples, written as a strict model must, pass Ajv and are restored', () => {
  const fill = (value, schema) => {
    if (Array.isArray(value)) return value.map((item) => fill(item, schema.items))
    if (!value || !schema.properties) return value
    const fields = Object.entries(schema.properties)
    return { ...value, ...Object.fromEntries(fields.map(([key, field]) => [key, fill(value[key] ?? null, field)])) }
  }
  const ajv = new Ajv2020({ strict: false })
  const withUnlistedKeys: string[] = []
  let checked = 0
  for (const { raw, examples } of tools) {
    const { parameters } = raw.function
    for (const example of examples.filter(({ valid }) => valid)) {
      let wire
      try {
        wire = rewriteSchema(parameters, { dialect: 'openai', strict: true, owner: '' })
      } catch {
        continue
      }
      const written = fill(example.arguments, parameters)
      if (!ajv.validate(wire.schema, written)) {
        // Strict mode shuts out keys that the schema does not list.
        expect(ajv.errors![0].keyword).toBe('additionalProperties')
        withUnlistedKeys.push(example.source)
        continue
      }
      expect(JSON.parse(wire.restore(JSON.stringify(written)))).toEqual(example.arguments)
      checked++
    }
  }
  expect({ checked, withUnlistedKeys }).toEqual({ checked: 387, withUnlistedKeys: ['live_multiple_189-83-0'] })
})
