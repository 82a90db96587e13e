import type { Validation } from '../contracts/arguments.ts'
import type { JsonSchema } from '../contracts/json.ts'

/** A user's schema, ready for use. */
export type Schema = {
  /** What the model is shown. */
  json: JsonSchema
  /** Checks parsed JSON against the user's own schema. Never rejects: a check that throws is an issue. */
  validate(value: unknown): Promise<Validation>
}
