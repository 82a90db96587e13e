import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Links } from '../../features/json-schema/link.ts'
import type { Validation } from '../contracts/arguments.ts'
import { ConfigError, messageOf } from '../contracts/errors.ts'
import { isRecord, type JsonSchema } from '../contracts/json.ts'
import { once } from '../contracts/options.ts'
import { describeIssues, type Verdict } from './issues.ts'
import { convert, describeOutput } from './standard/convert.ts'
import { validateStandard } from './standard/validate.ts'

/** Reads a JSON Schema, and throws on whatever could not be checked. */
export type Linker = (root: JsonSchema) => Links

interface Options {
  /** Starts every `ConfigError`, such as `The parameters of the tool "x"`. */
  owner: string
  /** What to show the model in place of the schema's own JSON form. */
  jsonSchema?: JsonSchema
  /** `false` when no model will see the schema, so that it needs no JSON form. */
  describe?: boolean
  /** Checks a JSON Schema at once. Without it that waits for `prepare`, so that an app with none never loads the code. */
  link?: Linker | undefined
}

/** Prepares a Standard Schema or a JSON Schema. Throws a `ConfigError` if it cannot be checked or described. */
export function compileSchema(source: unknown, { owner, jsonSchema, describe = true, link }: Options): Schema {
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
  const linked = link && blaming(() => link(root))
  const validator = once(async () => {
    const loaded = await import('../../features/json-schema/evaluate.ts')
    const links = linked ?? blaming(() => loaded.link(root))
    return (value: unknown): Verdict => loaded.evaluate(links, value)
  })
  return {
    json: shown ?? root,
    validate: (value) => toValidation(async () => (await validator())(value)),
    prepare: linked ? undefined : validator,
  }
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
  /** Set for a JSON Schema that has yet to be checked itself. It rejects with a `ConfigError` if that fails. */
  prepare?: (() => Promise<unknown>) | undefined
}
