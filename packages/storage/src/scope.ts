import { checkOptions, PawlError } from 'pawl'
import * as v from 'valibot'
import type { Standing } from './read.ts'
import { labelsSchema, maxLabels, type LabelChanges } from './thread-index/labels.ts'
import type { Labels } from './types.ts'

/** A scope was asked for something outside it. */
export class ForbiddenError extends PawlError {
  override name = 'ForbiddenError'
  override readonly code = 'forbidden'
}

/** The labels of a scope within `outer`. */
export function scopeWithin(outer: Labels | undefined, given: Labels): Labels {
  // Such a value usually means that nobody is signed in, and all such callers would share one scope.
  const nameOfEmpty = (labels: Labels): string | undefined => Object.keys(labels).find((name) => labels[name] === '')
  const schema = v.pipe(
    labelsSchema(),
    v.check((labels) => Object.keys(labels).length > 0, 'must have at least one label, such as { user: "u1" }'),
    v.check(
      (labels) => nameOfEmpty(labels) === undefined,
      ({ input }) => `must have no empty value, and "${nameOfEmpty(input)}" is empty`,
    ),
  )
  const check = (labels: Labels): Labels => checkOptions('scope()', v.object({ labels: schema }), { labels }).labels
  const inner = check(given)
  checkChanges(outer, inner)
  return check({ ...outer, ...inner })
}

/** Throws if these changes would take a thread out of the scope. */
export function checkChanges(scope: Labels | undefined, changes: LabelChanges | undefined): void {
  const name = conflictOf(scope, changes)
  if (name !== undefined) throw new ForbiddenError(`A scope cannot change or remove its own label "${name}".`)
}

/** The labels that a thread must have to be in the scope and match the filter, unless no thread can have them all. */
export function narrow(scope: Labels | undefined, filter: Labels | undefined): Labels | undefined {
  const labels = { ...filter, ...scope }
  return conflictOf(scope, filter) === undefined && Object.keys(labels).length <= maxLabels ? labels : undefined
}

/** Throws unless the thread is in the scope, or nobody has used its id. */
export function checkReach(scope: Labels | undefined, id: string, { length, labels }: Standing): void {
  if (!scope || (length === 0 && labels === '{}')) return
  if (!isWithin(scope, labels)) throw outOfReach(id)
}

/** Whether a thread with these labels, as JSON, is in the scope. */
export function isWithin(scope: Labels, labels: string): boolean {
  const own: Labels = JSON.parse(labels)
  return Object.entries(scope).every(([name, value]) => own[name] === value)
}

/** The error for a thread outside the scope. It says nothing of whose the thread is. */
export function outOfReach(id: string): ForbiddenError {
  return new ForbiddenError(`The thread ${JSON.stringify(id.slice(0, 100))} is outside this scope.`)
}

function conflictOf(scope: Labels = {}, changes: LabelChanges = {}): string | undefined {
  return Object.keys(scope).find((name) => Object.hasOwn(changes, name) && changes[name] !== scope[name])
}
