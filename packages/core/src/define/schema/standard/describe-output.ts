import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import { toJsonSchema, type ConversionConfig } from '@valibot/to-json-schema'
import type { GenericSchema } from 'valibot'
import { toJson, type JsonSchema } from '../../contracts/json.ts'
import { target } from './libraries.ts'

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
