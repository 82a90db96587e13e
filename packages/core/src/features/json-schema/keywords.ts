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

// The keywords by the form of their values. Unknown keywords only describe.
const counts = /^(min|max)(Length|Items|Properties|Contains)$/
const bounds = /^(minimum|maximum|exclusive(Minimum|Maximum))$/
const texts = ['pattern', '$id', '$ref', '$anchor', '$dynamicRef', '$dynamicAnchor']
const oneSchema = /^(not|if|then|else|items|contains|propertyNames|(additional|unevaluated)(Items|Properties))$/
const listsOfSchemas = ['allOf', 'anyOf', 'oneOf']
const schemasByName = ['properties', 'patternProperties', 'dependencies', 'dependentSchemas', '$defs', 'definitions']

/** Whether a keyword has a value that the validator can act on. */
export function isWellFormed(keyword: string, value: unknown): boolean {
  if (counts.test(keyword)) return Number.isInteger(value) && Number(value) >= 0
  if (bounds.test(keyword)) return Number.isFinite(value)
  if (texts.includes(keyword)) return typeof value === 'string'
  if (listsOfSchemas.includes(keyword)) return isFilledList(value)
  if (schemasByName.includes(keyword)) return isRecord(value)
  switch (keyword) {
    case 'multipleOf':
      return typeof value === 'number' && value > 0
    case 'type':
      return isFilledList(value) ? value.every((name) => typeNames.includes(name)) : typeNames.includes(value)
    case 'required':
      return isNameList(value)
    case 'uniqueItems':
      return typeof value === 'boolean'
    case 'enum':
    case 'prefixItems':
      return Array.isArray(value)
    case 'dependentRequired':
      return isRecord(value) && Object.values(value).every(isNameList)
    case '$schema':
      return /^https?:\/\/json-schema\.org\//.test(String(value))
    default:
      return keyword !== '$recursiveRef'
  }
}

/** The schemas that a well-formed keyword holds. Each has its name or index, unless the keyword holds just one. */
export function subschemasOf(keyword: string, value: unknown): [name: string | undefined, schema: unknown][] {
  // Draft 7 writes a tuple as a list in `items`.
  const isTuple = keyword === 'prefixItems' || (keyword === 'items' && Array.isArray(value))
  if (isTuple || listsOfSchemas.includes(keyword) || schemasByName.includes(keyword)) {
    return Object.entries(value as object).filter(([, rule]) => keyword !== 'dependencies' || !isNameList(rule))
  }
  return oneSchema.test(keyword) ? [[undefined, value]] : []
}

/** Whether a keyword applies its schemas to the value itself, and not to an item or a field of it. */
export function appliesInPlace(keyword: string): boolean {
  return [...listsOfSchemas, 'not', 'if', 'then', 'else', 'dependencies', 'dependentSchemas'].includes(keyword)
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
