import { canonicalJson, isRecord } from '../../define/contracts/json.ts'
import type { Verdict } from '../../define/schema/issues.ts'
import {
  absorb,
  checkNumber,
  checkSize,
  checkString,
  checkType,
  checkValue,
  fail,
  isFull,
  passed,
  report,
  type Outcome,
} from './assertions.ts'
import type { Keywords, Subschema } from './keywords.ts'
import type { Links } from './link.ts'
import { createMatcher, type Matcher } from './pattern/matcher.ts'

// Both come with one import().

const maxDepth = 1000
const plainPass: Outcome = { issues: [], evaluated: undefined }

/** What one validation shares among all its schemas. */
interface Evaluation {
  links: Links
  matches: Matcher
  /** Outcomes by referenced schema and value. Only references can reach a schema twice, so this bounds the work. */
  remembered: Map<Subschema, Map<unknown, Outcome>>
}

/** One schema being applied to one value. It gathers its own outcome. */
interface Visit extends Outcome {
  evaluation: Evaluation
  depth: number
}

type Fields = Record<string, unknown>

/** Checks a value against a linked JSON Schema. Past its limits it throws, as `not` would turn an issue into a pass. */
export function evaluate(links: Links, value: unknown): Verdict {
  const evaluation: Evaluation = { links, matches: createMatcher(links.patterns), remembered: new Map() }
  const { issues } = apply({ evaluation, depth: -1 }, links.root, value)
  return issues.length > 0 ? { issues } : { value }
}

/** Applies a schema to a value. The caller decides what the outcome means for its own. */
function apply({ evaluation, depth }: Pick<Visit, 'evaluation' | 'depth'>, schema: Subschema, value: unknown): Outcome {
  if (depth >= maxDepth) throw new Error('it is nested too deeply')
  const evaluated = evaluation.links.usesUnevaluated ? new Set<string>() : undefined
  const visit: Visit = { evaluation, depth: depth + 1, issues: [], evaluated }
  if (schema === false) fail(visit, 'is not allowed')
  if (typeof schema === 'boolean') return visit

  checkReferences(visit, schema, value)
  if (schema.$ref && evaluation.links.refHidesSiblings) return visit
  checkType(visit, schema, value)
  checkValue(visit, schema, value)
  if (typeof value === 'number') checkNumber(visit, schema, value)
  else if (typeof value === 'string') checkString(visit, schema, value, evaluation.matches)
  else if (Array.isArray(value)) checkArray(visit, schema, value)
  else if (isRecord(value)) checkObject(visit, schema, value)
  checkCombinations(visit, schema, value)
  checkCondition(visit, schema, value)
  // This comes last, since it covers whatever the keywords above have left.
  checkUnevaluated(visit, schema, value)
  return visit
}

/** Applies a schema to one item or field, and reports its issues under that key. */
function checkChild(visit: Visit, schema: Subschema | undefined, key: string | number, child: unknown): void {
  if (schema === undefined || isFull(visit)) return
  visit.evaluated?.add(String(key))
  for (const issue of apply(visit, schema, child).issues) report(visit, { ...issue, path: [key, ...issue.path] })
}

function checkReferences(visit: Visit, schema: Keywords, value: unknown): void {
  const { links, remembered } = visit.evaluation
  for (const target of links.refs.get(schema) ?? []) {
    const outcomes = remembered.get(target) ?? new Map<unknown, Outcome>()
    remembered.set(target, outcomes)
    const outcome = outcomes.get(value) ?? apply(visit, target, value)
    // A million items that pass can share one outcome.
    outcomes.set(value, passed(outcome) && !outcome.evaluated?.size ? plainPass : outcome)
    absorb(visit, outcome)
  }
}

function checkArray(visit: Visit, schema: Keywords, items: unknown[]): void {
  // Draft 7 has other names for the schemas of a tuple and of the items after it.
  const [tuple, rest] = Array.isArray(schema.items)
    ? [schema.items, schema.additionalItems]
    : [schema.prefixItems, schema.items]
  items.forEach((item, index) => checkChild(visit, tuple?.[index] ?? rest, index, item))
  checkSize(visit, items.length, 'items', schema.minItems, schema.maxItems)
  if (schema.uniqueItems && !isFull(visit) && new Set(items.map(canonicalJson)).size < items.length) {
    fail(visit, 'must not repeat an item')
  }
  checkContains(visit, schema, items)
}

function checkContains(visit: Visit, { contains, minContains = 1, maxContains }: Keywords, items: unknown[]): void {
  if (contains === undefined) return
  let count = 0
  for (const [index, item] of items.entries()) {
    if (!passed(apply(visit, contains, item))) continue
    visit.evaluated?.add(String(index))
    count++
  }
  checkSize(visit, count, `items like ${canonicalJson(contains)}`, minContains, maxContains)
}

function checkObject(visit: Visit, schema: Keywords, fields: Fields): void {
  // A tool's output may hold `undefined`, which JSON leaves out.
  const keys = Object.keys(fields).filter((key) => fields[key] !== undefined)
  checkRequired(visit, schema.required ?? [], fields)
  checkSize(visit, keys.length, 'fields', schema.minProperties, schema.maxProperties)
  for (const key of keys) {
    if (isFull(visit)) return
    for (const fieldSchema of schemasOfField(visit, schema, key)) checkChild(visit, fieldSchema, key, fields[key])
    if (schema.propertyNames !== undefined) checkName(visit, schema.propertyNames, key)
  }
  checkDependencies(visit, schema, fields)
}

function schemasOfField({ evaluation }: Visit, schema: Keywords, key: string): (Subschema | undefined)[] {
  const { properties = {}, patternProperties = {}, additionalProperties } = schema
  const patterns = Object.keys(patternProperties).filter((pattern) => evaluation.matches(pattern, key))
  const schemas = patterns.map((pattern) => patternProperties[pattern])
  if (Object.hasOwn(properties, key)) schemas.push(properties[key])
  return schemas.length > 0 ? schemas : [additionalProperties]
}

function checkName(visit: Visit, schema: Subschema, key: string): void {
  for (const { message } of apply(visit, schema, key).issues) fail(visit, `its name ${message}`, key)
}

function checkRequired(visit: Visit, names: string[], fields: Fields): void {
  for (const name of names) if (!hasField(fields, name)) fail(visit, 'is missing', name)
}

/** Checks the rules that hold only when some field is present: more required names, or a schema for the whole. */
function checkDependencies(visit: Visit, schema: Keywords, fields: Fields): void {
  for (const rules of [schema.dependencies, schema.dependentRequired, schema.dependentSchemas]) {
    for (const [name, rule] of Object.entries(rules ?? {})) {
      if (!hasField(fields, name)) continue
      if (Array.isArray(rule)) checkRequired(visit, rule, fields)
      else absorb(visit, apply(visit, rule, fields))
    }
  }
}

function hasField(fields: Fields, name: string): boolean {
  return Object.hasOwn(fields, name) && fields[name] !== undefined
}

function checkCombinations(visit: Visit, { allOf = [], anyOf, oneOf, not }: Keywords, value: unknown): void {
  for (const schema of allOf) absorb(visit, apply(visit, schema, value))
  if (anyOf) checkAlternatives(visit, anyOf, value)
  if (oneOf && checkAlternatives(visit, oneOf, value) > 1) fail(visit, 'must fit only one of its alternatives')
  if (not !== undefined && passed(apply(visit, not, value))) fail(visit, `must not fit ${canonicalJson(not)}`)
}

/** Requires that some alternative fits, and returns how many do. */
function checkAlternatives(visit: Visit, alternatives: Subschema[], value: unknown): number {
  const outcomes = alternatives.map((schema) => apply(visit, schema, value))
  const fitting = outcomes.filter(passed)
  for (const outcome of fitting) absorb(visit, outcome)
  if (fitting.length === 0) {
    const errors = outcomes.map(({ issues }) => issues)
    report(visit, { message: 'must fit one of its alternatives', path: [], errors })
  }
  return fitting.length
}

function checkCondition(visit: Visit, schema: Keywords, value: unknown): void {
  if (schema.if === undefined) return
  const condition = apply(visit, schema.if, value)
  if (passed(condition)) absorb(visit, condition)
  const branch = passed(condition) ? schema.then : schema.else
  absorb(visit, apply(visit, branch ?? true, value))
}

function checkUnevaluated(visit: Visit, schema: Keywords, value: unknown): void {
  if (!visit.evaluated || typeof value !== 'object' || value === null) return
  const leftover = Array.isArray(value) ? schema.unevaluatedItems : schema.unevaluatedProperties
  if (leftover === undefined) return
  for (const key of Object.keys(value)) {
    if (!visit.evaluated.has(key)) checkChild(visit, leftover, key, (value as Fields)[key])
  }
}
