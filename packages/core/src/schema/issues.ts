import type { StandardSchemaV1 } from '@standard-schema/spec'

/** A Standard Schema issue. A failed union lists its members' issues: Valibot in `issues`, Zod in `errors`. */
export interface Issue extends StandardSchemaV1.Issue {
  issues?: readonly Issue[]
  errors?: readonly (readonly Issue[])[]
}

/** The outcome of a check, in Standard Schema's form. */
export type Verdict = StandardSchemaV1.Result<unknown>

/** Writes the first ten issues as `field.path: what was expected`. */
export function describeIssues(issues: readonly Issue[]): string {
  return Array.from(issues.slice(0, 10), (issue) => describe(issue, 2)).join('; ') + (issues.length > 10 ? '; …' : '')
}

function describe({ path = [], message, issues, errors }: Issue, depth: number): string {
  const field = Array.from(path, (step) => clip(String(typeof step === 'object' ? step.key : step), 64)).join('.')
  const members = depth > 0 && (issues ?? errors?.flatMap((member) => member.slice(0, 1)))
  const reasons = members ? members.slice(0, 5).map((member) => describe(member, depth - 1)) : []
  const text = reasons.length > 0 ? `${clip(message, 100)} (${reasons.join(', or ')})` : message
  return (field && `${clip(field, 200)}: `) + clip(text, 400)
}

function clip(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text
}
