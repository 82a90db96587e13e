import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import { toJson, type JsonSchema } from '../../contracts/json.ts'
import { convertValibot, libraryOptions, target, unsupported } from './libraries.ts'
import { toJsonSchema, type ConversionConfig } from '@valibot/to-json-schema'
import type { GenericSchema } from 'valibot'

type Node = Record<string, any>

const remedy = 'give its JSON Schema in the "jsonSchema" option'

/** The JSON Schema of what a Standard Schema takes in. Throws if any part of it has no JSON form. */
export function convert(source: StandardSchemaV1): JsonSchema {
  const { vendor, jsonSchema } = source['~standard'] as StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>
  if (!jsonSchema && vendor !== 'valibot') {
    const example = vendor === 'zod' ? ", from z.toJSONSchema(schema, { io: 'input' })" : ''
    throw new Error(`this ${vendor} schema cannot describe itself, so ${remedy}${example}`)
  }
  const json = jsonSchema?.input({ target, libraryOptions: libraryOptions(vendor) }) ?? convertValibot(source)
  const copy = toJson({ ...json, $schema: undefined })
  walk(copy, [], (node, path) => {
    refuseUnsupported(node, path)
    dropUndefinedMembers(node)
    if (vendor !== 'valibot') dropFormatPattern(node)
  })
  return copy as JsonSchema
}

/** Visits a schema and then all that it holds. `path` has the names of the fields that lead to each. */
function walk(node: unknown, path: string[], visit: (node: Node, path: string[]) => void): void {
  if (typeof node !== 'object' || node === null) return
  visit(node, path)
  for (const [keyword, child] of Object.entries(node)) {
    if (keyword === 'properties' || keyword === '$defs') {
      for (const [name, field] of Object.entries(child ?? {})) walk(field, [...path, name], visit)
    } else {
      walk(child, path, visit)
    }
  }
}

function refuseUnsupported(node: Node, path: string[]): void {
  if (!(unsupported in node)) return
  const place = path.length > 0 ? `"${path.join('.')}"` : 'the root'
  throw new Error(
    `${place} (${node[unsupported]}) has no JSON form. Take a JSON type, such as a string, and transform it, or ${remedy}`,
  )
}

/** In a union, `undefined` only says that the field may be left out. */
function dropUndefinedMembers(node: Node): void {
  if (Array.isArray(node.anyOf)) node.anyOf = node.anyOf.filter((member) => member?.[unsupported] !== 'undefined')
}

/** Zod and ArkType spell these formats out as long patterns, with which llama.cpp fails to build its grammar. */
function dropFormatPattern(node: Node): void {
  if (['date', 'date-time', 'email'].includes(node.format)) delete node.pattern
}

const keepsType = /^(trim|normalize|brand|flavor|readonly|to_(lower|upper|min|max)_|(filter|sort)_items)/

/** The JSON Schema of what a Standard Schema gives out. The result of a transform is left open, as `{}`. */
export function describeOutput(source: StandardSchemaV1): JsonSchema | undefined {
  const { vendor, jsonSchema } = source['~standard'] as StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>
  const json =
    vendor === 'valibot'
      ? toJsonSchema(source as GenericSchema, valibotOptions())
      : jsonSchema?.output({ target, libraryOptions: { unrepresentable: 'any' } })
  return json && (toJson({ ...json, $schema: undefined }) as JsonSchema)
}

function valibotOptions(): ConversionConfig {
  return {
    target,
    typeMode: 'output',
    errorMode: 'ignore',
    overrideAction: ({ valibotAction: { kind, type } }) =>
      kind === 'transformation' && !keepsType.test(type) ? {} : undefined,
  }
}
