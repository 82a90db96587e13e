import type { StandardSchemaV1 } from '@standard-schema/spec'
import { link } from '../../features/json-schema/link.ts'
import type { Validation } from '../contracts/arguments.ts'
import { ConfigError, messageOf } from '../contracts/errors.ts'
import { isRecord, type JsonSchema } from '../contracts/json.ts'
import { describeIssues, type Verdict } from './issues.ts'
import { convert, describeOutput } from './standard/convert.ts'
import { validateStandard } from './standard/validate.ts'

interface Options {
  /** Starts every `ConfigError`, such as `The parameters of the tool "x"`. */
  owner: string
  /** What to show the model in place of the schema's own JSON form. */
  jsonSchema?: JsonSchema
  /** `false` when no model will see the schema, so that it needs no JSON form. */
  describe?: boolean
}

/** Prepares a Standard Schema or a JSON Schema. Throws a `ConfigError` if it cannot be checked or described. */
export function compileSchema(source: unknown, { owner, jsonSchema, describe = true }: Options): Schema {
  function blaming<T>(work: () => T): T {
    try {
      return work()
    } catch (cause) {
      throw new ConfigError(`${owner}: ${reasonOf(cause)}.`, { cause })
    }
  }

  const shown = jsonSchema === undefined ? undefined : blaming(() => copyJsonSchema(jsonSchema))
  if (isStandard(source)) {
    const json = shown ?? (describe ? blaming(() => convert(source)) : {})
    return { json, validate: (value) => toValidation(() => validateStandard(source, value)) }
  }
  const root = blaming(() => copyJsonSchema(source))
  const links = blaming(() => link(root))
  // An app with no JSON Schema never loads the validator.
  const check = async (value: unknown): Promise<Verdict> =>
    (await import('../../features/json-schema/evaluate.ts')).evaluate(links, value)
  return { json: shown ?? root, validate: (value) => toValidation(() => check(value)) }
}

/** The JSON Schema of the values that pass a schema, after its defaults and transforms, if it has a JSON form. */
export function outputJsonOf(source: unknown): JsonSchema | undefined {
  try {
    return isStandard(source) ? describeOutput(source) : copyJsonSchema(source)
  } catch {
    return undefined
  }
}

/** Whether a value is a Standard Schema. ArkType's are functions. */
export function isStandard(value: unknown): value is StandardSchemaV1 {
  return typeof Object(value)['~standard']?.validate === 'function'
}

/** A private copy of a user's JSON Schema, always as an object. */
function copyJsonSchema(source: unknown): JsonSchema {
  if (typeof source === 'boolean') return source ? {} : { not: {} }
  if (!isRecord(source)) throw new Error('expected a Standard Schema (Valibot, Zod, ArkType) or a JSON Schema')
  return JSON.parse(JSON.stringify(source, refuseLibrarySchemas))
}

/** As JSON, `{ city: v.string() }` would be a schema of unknown keywords, which accepts anything. */
function refuseLibrarySchemas(this: JsonSchema, key: string, value: unknown): unknown {
  // `value` has already been through `toJSON`, which hides what it was.
  const given = this[key]
  if (typeof given === 'function' || (isStandard(given) && given.constructor !== Object)) {
    throw new Error(`"${key}" is not JSON. Give one whole Standard Schema, such as v.object({ ... }), or plain JSON`)
  }
  return value
}

/** Runs a check, and puts its issues, or whatever it throws, into words for a model. */
async function toValidation(check: () => Verdict | Promise<Verdict>): Promise<Validation> {
  try {
    const verdict = await check()
    return verdict.issues ? { ok: false, issues: describeIssues(verdict.issues) } : { ok: true, value: verdict.value }
  } catch (thrown) {
    return { ok: false, issues: describeIssues([{ message: `could not be checked: ${reasonOf(thrown)}` }]) }
  }
}

function reasonOf(thrown: unknown): string {
  return messageOf(thrown).replace(/^Maximum call stack.*/, 'it is nested too deeply')
}

/** A user's schema, ready for use. */
export type Schema = {
  /** What the model is shown. */
  json: JsonSchema
  /** Checks parsed JSON against the user's own schema. Never rejects: a check that throws is an issue. */
  validate(value: unknown): Promise<Validation>
}
