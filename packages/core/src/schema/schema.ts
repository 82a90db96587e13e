import type { Validation } from '../model/arguments.ts'
import type { JsonSchema } from '../model/json.ts'

/** A user's schema, ready for use. */
export type Schema = {
  /** What the model is shown. */
  json: JsonSchema
  /** Checks parsed JSON against the user's own schema. Never rejects: a check that throws is an issue. */
  validate(value: unknown): Promise<Validation>
}
