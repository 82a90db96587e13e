// How each schema library is asked for its JSON Schema.
import { toJsonSchema, type ConversionConfig } from '@valibot/to-json-schema'
import type { GenericSchema } from 'valibot'
import type { JsonSchema } from '../../contracts/json.ts'

/** The draft of JSON Schema that the libraries are asked for. */
export const target = 'draft-2020-12'

/**
 * For a type with no JSON form, such as `Date`, the libraries either throw without saying where or write `{}`. So each
 * is made to write the type's name under this keyword, which `convert` then finds and reports with its path.
 */
export const unsupported = '~unsupported'

type ValibotOverride<Name extends 'overrideSchema' | 'overrideAction'> = Parameters<Required<ConversionConfig>[Name]>[0]
type ValibotField = { wrapped?: ValibotField; pipe?: { description?: string }[] }
type ZodNode = { _zod: { def: { type: string; coerce?: boolean; out?: ZodNode } } }

const zodTypesWithoutJson = ['date', 'bigint', 'symbol', 'undefined', 'void', 'nan', 'function', 'map', 'set', 'file']

/** The options for a library's own converter. */
export function libraryOptions(vendor: string): Record<string, unknown> | undefined {
  if (vendor === 'valibot') return { ...valibotOptions() }
  if (vendor === 'zod') return { unrepresentable: 'any', override: overrideZodSchema }
  if (vendor === 'arktype') return { fallback: arkTypeFallbacks() }
  return undefined
}

/** The JSON Schema of a Valibot schema, which unlike the others does not carry its converter. */
export function convertValibot(schema: unknown): JsonSchema {
  return toJsonSchema(schema as GenericSchema, valibotOptions()) as JsonSchema
}

function valibotOptions(): ConversionConfig {
  return {
    target,
    typeMode: 'input',
    errorMode: 'ignore',
    overrideSchema: overrideValibotSchema,
    overrideAction: overrideValibotAction,
  }
}

function overrideValibotSchema(context: ValibotOverride<'overrideSchema'>): JsonSchema | undefined {
  const { valibotSchema, jsonSchema, errors } = context
  addValibotDescriptions(context)
  if (!errors || jsonSchema.type) return undefined
  // The converter does not know wrappers such as the one `v.required` adds, but it may know what they wrap.
  const inner = 'wrapped' in valibotSchema && convertValibot(valibotSchema.wrapped)
  return inner && !inner.$defs ? { ...inner, $schema: undefined } : { [unsupported]: valibotSchema.type }
}

/** The converter stops reading a pipe at its first transform, and a description usually comes last. */
function addValibotDescriptions({ valibotSchema, jsonSchema }: ValibotOverride<'overrideSchema'>): void {
  const { entries = {} } = valibotSchema as { entries?: Record<string, ValibotField> }
  for (const [key, entry] of Object.entries(entries)) {
    const pipe = entry.pipe ?? entry.wrapped?.pipe
    const field = jsonSchema.properties![key] as { description?: string | undefined }
    field.description ??= pipe?.findLast((action) => action.description)?.description
  }
}

function overrideValibotAction({
  valibotAction,
  jsonSchema,
}: ValibotOverride<'overrideAction'>): JsonSchema | undefined {
  const { type, requirement } = valibotAction as { type: string; requirement?: RegExp }
  // These two actions refuse seconds, which the formats `time` and `date-time` demand.
  if (type === 'iso_time' || type === 'iso_date_time') {
    return { ...jsonSchema, format: undefined, pattern: requirement?.source }
  }
  // A JSON Schema pattern has no way to ignore case.
  if (type === 'regex' && requirement?.ignoreCase) return { ...jsonSchema, pattern: undefined }
  return undefined
}

function overrideZodSchema(context: { zodSchema: ZodNode; jsonSchema: Record<string, unknown> }): void {
  const { zodSchema, jsonSchema } = context
  const { type, coerce, out } = zodSchema._zod.def
  const isCoercedDate = type === 'date' && coerce
  const isPreprocessedDate = out?._zod.def.type === 'date' && jsonSchema[unsupported] === 'date'
  if (isCoercedDate || isPreprocessedDate) {
    Object.assign(jsonSchema, { type: 'string', format: 'date-time', [unsupported]: undefined })
  } else if (zodTypesWithoutJson.includes(type) || (type === 'custom' && !jsonSchema.type)) {
    jsonSchema[unsupported] = type
  }
}

function arkTypeFallbacks(): object {
  return {
    date: () => ({ [unsupported]: 'Date' }),
    proto: ({ proto }: { proto: { name: string } }) => ({ [unsupported]: proto.name }),
    domain: ({ domain }: { domain: string }) => ({ [unsupported]: domain }),
    unit: ({ unit }: { unit: unknown }) => ({ [unsupported]: typeof unit }),
  }
}
