import type { JsonSchema } from '../model/json.ts'

/** The validated value, or what is wrong in words that a model can act on: which field, and what was expected. */
export type Validation = { ok: true; value: unknown } | { ok: false; issues: string }

/** A user's schema, ready for use. */
export interface Schema {
  /** What the model is shown. */
  json: JsonSchema
  /** Checks parsed JSON against the user's own schema. Never rejects: a check that throws is an issue. */
  validate(value: unknown): Promise<Validation>
}
