import type { StandardSchemaV1 } from '@standard-schema/spec'

/** How many issues a model is told of. */
export const maxIssues = 10

/** A Standard Schema issue. A failed union lists its members' issues: Valibot in `issues`, Zod in `errors`. */
export interface Issue extends StandardSchemaV1.Issue {
  issues?: readonly Issue[]
  errors?: readonly (readonly Issue[])[]
}

/** The outcome of a check, in Standard Schema's form. */
export type Verdict = StandardSchemaV1.Result<unknown>

/** Writes the first issues as `field.path: what was expected`. */
export function describeIssues(issues: readonly Issue[]): string {
  // ArkType's lists are subclasses of Array, whose `map` would not give a plain list of strings.
  const texts = Array.from(issues.slice(0, maxIssues), (issue) => describeIssue(issue, 2))
  if (issues.length > maxIssues) texts.push('…')
  return texts.join('; ')
}

/** The keys that lead to an issue. Libraries give each step as a key, or as an object that holds one. */
export function pathOf({ path = [] }: Issue): string[] {
  return Array.from(path, (step) => String(typeof step === 'object' ? step.key : step))
}

/** `unionLevels` is how many unions inside each other are still explained member by member. */
function describeIssue(issue: Issue, unionLevels: number): string {
  const members = unionLevels > 0 ? memberIssues(issue).slice(0, 5) : []
  const reasons = members.map((member) => describeIssue(member, unionLevels - 1))
  const text = reasons.length > 0 ? `${clip(issue.message, 100)} (${reasons.join(', or ')})` : issue.message
  const field = pathOf(issue)
    .map((key) => clip(key, 64))
    .join('.')
  return field ? `${clip(field, 200)}: ${clip(text, 400)}` : clip(text, 400)
}

function memberIssues({ issues, errors = [] }: Issue): readonly Issue[] {
  // ArkType has a flat list under the same name, which its message already spells out.
  return issues ?? errors.filter(Array.isArray).flatMap((member) => member.slice(0, 1))
}

function clip(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength).toWellFormed()}…` : text
}
