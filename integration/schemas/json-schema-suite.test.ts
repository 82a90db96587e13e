import { readdirSync, readFileSync } from 'node:fs'
import { Ajv2020 } from 'ajv/dist/2020.js'
import { ConfigError, rawTool, ToolInputValidationError } from 'pawl'
import { rewriteSchema } from 'pawl/runner-kit'
import { describe, expect, test } from 'vitest'
import { expectObjectRoot, expectStrict } from '../../packages/runners/test/schema-rules.ts'

const suite = new URL('../../../shared/schemas/json-schema-test-suite/', import.meta.url)
const draft7 = 'http://json-schema.org/draft-07/schema#'
const define = (parameters) => rawTool({ name: 'suite', description: 'Checks.', parameters, execute: () => true })
const passes = (raw, data) =>
  raw.run(data).catch((error) => (error instanceof ToolInputValidationError ? false : Promise.reject(error)))

/** What `make` gives, or nothing if it refuses. */
function unlessRefused(make) {
  try {
    return make()
  } catch (error) {
    if (error instanceof ConfigError) return undefined
    throw error
  }
}

function load(folder, $schema?) {
  return readdirSync(new URL(folder, suite)).flatMap((file) =>
    // Frozen, so that changing a user's schema throws.
    JSON.parse(readFileSync(new URL(`${folder}/${file}`, suite), 'utf8'), (_key, value) => Object.freeze(value)).map(
      (group) => {
        const text = JSON.stringify(group.schema)
        const remote =
          /"\$ref":"https?:\/\/json-schema\.org/.test(text) ||
          (/^(vocabulary|dynamicRef)/.test(file) && text.includes('localhost:1234'))
        const schema =
          $schema && typeof group.schema === 'object' ? Object.freeze({ $schema, ...group.schema }) : group.schema
        return { ...group, name: `${file}: ${group.description}`, remote, schema }
      },
    ),
  )
}

describe.each([
  ['draft 2020-12', load('draft2020-12'), { agreed: 1235, refused: 11, wrong: [] }],
  ['draft 7', load('draft7', draft7), { agreed: 900, refused: 0, wrong: [] }],
])('%s', (_name, groups, expected) => {
  const local = groups.filter((group) => !group.remote)

  test('rawTool gives the suite’s verdict, or refuses the schema', async () => {
    const score = { agreed: 0, refused: 0, wrong: [] as string[] }
    for (const { name, schema, tests } of local) {
      const raw = unlessRefused(() => define(schema))
      for (const { description, data, valid } of tests) {
        if (!raw) score.refused++
        else if ((await passes(raw, data)) === valid) score.agreed++
        else score.wrong.push(`${name}: ${description}`)
      }
    }
    expect(score).toEqual(expected)
  })

  test('a schema that needs a remote document is refused', () => {
    const remote = groups.filter((group) => group.remote)
    expect(remote.length).toBeGreaterThan(0)
    expect(remote.filter((group) => unlessRefused(() => define(group.schema))).map((group) => group.name)).toEqual([])
  })

  describe.each(['openai', 'anthropic'] as const)('rewritten for %s', (dialect) => {
    const usable = local.flatMap((group) => {
      const raw = unlessRefused(() => define(group.schema))
      return raw ? { ...group, raw, json: raw.function.parameters } : []
    })

    test('every schema has a valid form that is not strict, and that takes every valid value', async () => {
      const ajv = new Ajv2020()
      const lost: string[] = []
      for (const { name, json, tests } of usable) {
        const { schema, restore } = rewriteSchema(json, { dialect, strict: false, owner: name })
        expectObjectRoot(schema, dialect)
        expect(ajv.validateSchema(schema), name).toBe(true)
        const wire = unlessRefused(() => define(schema))
        const wrapped = restore('{"value":1}') === '1'
        for (const { data, valid } of tests) {
          if (!valid || !(wrapped || data?.constructor === Object)) continue
          if (!wire || !(await passes(wire, wrapped ? { value: data } : data))) lost.push(name)
        }
      }
      expect(lost).toEqual([])
    })

    test('every strict form obeys the rules, or is refused', () => {
      const forms = usable.flatMap(
        ({ name, json }) => unlessRefused(() => rewriteSchema(json, { dialect, strict: true, owner: name })) ?? [],
      )
      expect(forms.length).toBeGreaterThan(40)
      for (const { schema } of forms) expectStrict(schema, dialect)
    })
  })
})
