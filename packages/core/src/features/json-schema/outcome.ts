import { maxIssues, type Issue } from '../../define/schema/issues.ts'

/** An issue of Pawl's own validator, which always has a path. */
type LocatedIssue = Issue & { path: (string | number)[] }

/** What came of applying one JSON Schema to one value. */
export interface Outcome {
  issues: LocatedIssue[]
  /** The keys and indexes that some keyword has checked. It is kept only if the document uses `unevaluated*`. */
  evaluated: Set<string> | undefined
}

/** Whether the value fits. */
export function passed(outcome: Outcome): boolean {
  return outcome.issues.length === 0
}

/** Whether there are already more issues than a model is told of, so that looking for others is wasted work. */
export function isFull(outcome: Outcome): boolean {
  return outcome.issues.length > maxIssues
}

/** Adds an issue, if there is room. */
export function report(outcome: Outcome, issue: LocatedIssue): void {
  if (!isFull(outcome)) outcome.issues.push(issue)
}

/** Reports an issue with the value itself, or with its field `key`. */
export function fail(outcome: Outcome, message: string, key?: string): void {
  report(outcome, { message, path: key === undefined ? [] : [key] })
}

/** Takes in the outcome of another schema that was applied to the same value. */
export function absorb(outcome: Outcome, other: Outcome): void {
  for (const issue of other.issues) report(outcome, issue)
  for (const key of other.evaluated ?? []) outcome.evaluated?.add(key)
}
