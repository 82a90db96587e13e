import { isRecord } from '../../define/contracts/json.ts'

/** A schema inside a JSON Schema document. */
export type Subschema = boolean | Keywords

/** The keywords that constrain a value, in the forms that `isWellFormed` allows. */
export interface Keywords {
  $ref?: string
  type?: string | string[]
  enum?: unknown[]
  const?: unknown

  minimum?: number
  maximum?: number
  exclusiveMinimum?: number
  exclusiveMaximum?: number
  multipleOf?: number

  minLength?: number
  maxLength?: number
  pattern?: string

  prefixItems?: Subschema[]
  items?: Subschema | Subschema[]
  additionalItems?: Subschema
  unevaluatedItems?: Subschema
  minItems?: number
  maxItems?: number
  uniqueItems?: boolean
  contains?: Subschema
  minContains?: number
  maxContains?: number

  properties?: Record<string, Subschema>
  patternProperties?: Record<string, Subschema>
  additionalProperties?: Subschema
  unevaluatedProperties?: Subschema
  propertyNames?: Subschema
  required?: string[]
  minProperties?: number
  maxProperties?: number
  dependencies?: Record<string, Subschema | string[]>
  dependentRequired?: Record<string, string[]>
  dependentSchemas?: Record<string, Subschema>

  allOf?: Subschema[]
  anyOf?: Subschema[]
  oneOf?: Subschema[]
  not?: Subschema
  if?: Subschema
  then?: Subschema
  else?: Subschema
}

const typeNames: unknown[] = ['null', 'boolean', 'object', 'array', 'number', 'integer', 'string']

/** Whether a keyword has a value that the validator can act on. Unknown keywords only describe, so they all pass. */
export function isWellFormed(keyword: string, value: unknown): boolean {
  switch (keyword) {
    case 'minLength':
    case 'maxLength':
    case 'minItems':
    case 'maxItems':
    case 'minProperties':
    case 'maxProperties':
    case 'minContains':
    case 'maxContains':
      return Number.isInteger(value) && Number(value) >= 0
    case 'minimum':
    case 'maximum':
    case 'exclusiveMinimum':
    case 'exclusiveMaximum':
      return Number.isFinite(value)
    case 'multipleOf':
      return typeof value === 'number' && value > 0
    case 'pattern':
    case '$id':
    case '$ref':
    case '$anchor':
    case '$dynamicRef':
    case '$dynamicAnchor':
      return typeof value === 'string'
    case 'type':
      return isFilledList(value) ? value.every((name) => typeNames.includes(name)) : typeNames.includes(value)
    case 'required':
      return isNameList(value)
    case 'uniqueItems':
      return typeof value === 'boolean'
    case 'enum':
    case 'prefixItems':
      return Array.isArray(value)
    case 'allOf':
    case 'anyOf':
    case 'oneOf':
      return isFilledList(value)
    case 'dependentRequired':
      return isRecord(value) && Object.values(value).every(isNameList)
    case 'properties':
    case 'patternProperties':
    case 'dependencies':
    case 'dependentSchemas':
    case '$defs':
    case 'definitions':
      return isRecord(value)
    case '$schema':
      return /^https?:\/\/json-schema\.org\//.test(String(value))
    case '$recursiveRef':
      return false
    default:
      return true
  }
}

/** The schemas that a well-formed keyword holds. Each has its name or index, unless the keyword holds just one. */
export function subschemasOf(keyword: string, value: unknown): [name: string | undefined, schema: unknown][] {
  switch (keyword) {
    case 'not':
    case 'if':
    case 'then':
    case 'else':
    case 'contains':
    case 'propertyNames':
    case 'additionalItems':
    case 'additionalProperties':
    case 'unevaluatedItems':
    case 'unevaluatedProperties':
      return [[undefined, value]]
    case 'allOf':
    case 'anyOf':
    case 'oneOf':
    case 'prefixItems':
    case 'properties':
    case 'patternProperties':
    case 'dependentSchemas':
    case '$defs':
    case 'definitions':
      return Object.entries(value as object)
    case 'items':
      // Draft 7 writes a tuple as a list here.
      return Array.isArray(value) ? Object.entries(value) : [[undefined, value]]
    case 'dependencies':
      return Object.entries(value as object).filter(([, rule]) => !isNameList(rule))
    default:
      return []
  }
}

/** Whether a keyword applies its schemas to the value itself, and not to an item or a field of it. */
export function appliesInPlace(keyword: string): boolean {
  return ['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'dependencies', 'dependentSchemas'].includes(keyword)
}

/** The regular expressions that a well-formed keyword holds. */
export function patternsOf(keyword: string, value: unknown): string[] {
  if (keyword === 'pattern') return [value as string]
  return keyword === 'patternProperties' ? Object.keys(value as object) : []
}

function isFilledList(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.length > 0
}

function isNameList(value: unknown): boolean {
  return Array.isArray(value) && value.every((name) => typeof name === 'string')
}
