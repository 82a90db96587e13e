import { messageOf } from '../../define/contracts/errors.ts'
import { isRecord, type JsonSchema } from '../../define/contracts/json.ts'
import { appliesInPlace, isWellFormed, patternsOf, subschemasOf, type Subschema } from './keywords.ts'
import { compilePattern, type Pattern } from './pattern/compile.ts'

const maxDepth = 128

/** A JSON Schema that is known to be checkable, with what the validator would otherwise look up for every value. */
export interface Links {
  root: Subschema
  /** For each schema, where its `$ref` and `$dynamicRef` lead. */
  refs: Map<Subschema, Subschema[]>
  patterns: Map<string, Pattern>
  /** Up to draft 7, keywords beside `$ref` do not apply. */
  refHidesSiblings: boolean
  /** Whether `unevaluatedItems` or `unevaluatedProperties` occurs. Only they need to know which keys were checked. */
  usesUnevaluated: boolean
}

/** What is known of a document while it is being read. */
interface Document {
  links: Links
  /** The schemas that have an `$id` or an anchor, by `uri#anchor`. */
  named: Map<string, JsonSchema>
  places: Map<unknown, Place>
}

/** Where a schema stands. */
interface Location {
  /** The URI against which its references are resolved. */
  base: string
  /** Its JSON pointer, for errors. */
  path: string
}

interface Place extends Location {
  /** The schemas that it applies to the same value. A loop among these would never end. */
  inPlace: unknown[]
}

/** Reads a whole JSON Schema once, and throws on whatever could not be checked later. It never fetches. */
export function link(root: JsonSchema): Links {
  const refHidesSiblings = String(root.$schema).includes('draft-0')
  const links: Links = { root, refs: new Map(), patterns: new Map(), refHidesSiblings, usesUnevaluated: false }
  const document: Document = { links, named: new Map(), places: new Map() }
  readSchema(document, root, { base: 'schema://pawl/root', path: '#' }, 0)
  // A reference may lead under an unknown keyword. What it finds joins `places`, and this loop reaches it too.
  for (const [schema, place] of document.places) linkReferences(document, schema as JsonSchema, place)
  refuseLoops(document.places)
  return links
}

/** Checks the form of a schema and of all that it holds, and records their places, names and patterns. */
function readSchema(document: Document, schema: unknown, { base, path }: Location, depth: number): void {
  if (typeof schema === 'boolean' || document.places.has(schema)) return
  if (!isRecord(schema)) refuse(path, 'is not a schema')
  if (depth > maxDepth) refuse(path, `is nested more than ${maxDepth} levels deep`)
  const place: Place = { base: readId(document, schema, { base, path }), path, inPlace: [] }
  document.places.set(schema, place)

  for (const [keyword, value] of Object.entries(schema)) {
    readKeyword(document, schema, keyword, place)
    for (const [name, child] of subschemasOf(keyword, value)) {
      const childPath = name === undefined ? `${path}/${keyword}` : `${path}/${keyword}/${name}`
      readSchema(document, child, { base: place.base, path: childPath }, depth + 1)
      if (appliesInPlace(keyword)) place.inPlace.push(child)
    }
  }
}

/** Records the name that `$id` gives a schema, and returns the base URI that holds inside it. */
function readId({ links, named }: Document, schema: JsonSchema, { base, path }: Location): string {
  const isRoot = schema === links.root
  const hasId = schema.$id && !(links.refHidesSiblings && schema.$ref)
  if (!isRoot && !hasId) return base
  const [uri = '', anchor] = orRefuse(path, () => new URL(String(schema.$id ?? ''), base).href).split('#')
  // Draft 7 writes an anchor as `$id: '#name'`, which leaves the base as it is.
  if (anchor) named.set(`${uri}#${anchor}`, schema)
  if (anchor && !isRoot) return base
  named.set(`${uri}#`, schema)
  return uri
}

function readKeyword({ links, named }: Document, schema: JsonSchema, keyword: string, place: Place): void {
  const value = schema[keyword]
  const path = `${place.path}/${keyword}`
  if (!isWellFormed(keyword, value)) refuse(path, 'is malformed or unsupported')
  if (keyword === '$anchor' || keyword === '$dynamicAnchor') named.set(`${place.base}#${value}`, schema)
  if (keyword === 'unevaluatedItems' || keyword === 'unevaluatedProperties') links.usesUnevaluated = true
  for (const source of patternsOf(keyword, value)) {
    const pattern = orRefuse(path, () => compilePattern(source))
    links.patterns.set(source, pattern)
  }
}

function linkReferences(document: Document, schema: JsonSchema, place: Place): void {
  const targets: Subschema[] = []
  for (const keyword of ['$ref', '$dynamicRef']) {
    const reference = schema[keyword]
    if (typeof reference !== 'string') continue
    const path = `${place.path}/${keyword}`
    const { target, fragment } = resolve(document, reference, { base: place.base, path })
    const isDynamic = keyword === '$dynamicRef' && Object(target).$dynamicAnchor === fragment
    targets.push(isDynamic ? dynamicTarget(document, fragment, path) : target)
  }
  document.links.refs.set(schema, targets)
  place.inPlace.push(...targets)
}

/** Finds the schema that a reference names, by an anchor or by a JSON pointer. */
function resolve(document: Document, reference: string, from: Location): { target: Subschema; fragment: string } {
  const address = orRefuse(from.path, () => decodeURIComponent(new URL(reference, from.base).href))
  const [uri = '', ...afterHash] = address.split('#')
  const fragment = afterHash.join('#')
  const target = fragment.startsWith('/')
    ? followPointer(document.named.get(`${uri}#`), fragment)
    : document.named.get(`${uri}#${fragment}`)
  if (target === undefined) {
    refuse(from.path, `leads to "${reference}", which is not in it. Nothing is fetched: put it in $defs`)
  }
  readSchema(document, target, { base: uri, path: reference }, 0)
  return { target: target as Subschema, fragment }
}

function followPointer(start: unknown, pointer: string): unknown {
  let target = start
  for (const step of pointer.split('/').slice(1)) {
    const key = step.replaceAll('~1', '/').replaceAll('~0', '~')
    // Only own keys count, or `#/__proto__` would lead somewhere.
    target = Object.getOwnPropertyDescriptor(Object(target), key)?.value
  }
  return target
}

/**
 * A `$dynamicRef` means the outermost schema with its anchor on the route by which a value got there. That is the same
 * for every route if the root's own resource has the anchor, or if only one schema does.
 */
function dynamicTarget({ links, named, places }: Document, anchor: string, path: string): Subschema {
  const candidates = [...new Set(named.values())].filter((schema) => schema.$dynamicAnchor === anchor)
  const outermost = candidates.find((schema) => places.get(schema)?.base === places.get(links.root)?.base)
  if (!outermost && candidates.length > 1) refuse(path, 'has more than one target. Use $ref')
  return outermost ?? candidates[0]!
}

/** Refuses schemas that apply each other to one value in a circle. Recursion into items or fields is fine. */
function refuseLoops(places: Map<unknown, Place>): void {
  const entered = new Set<Place>()
  const cleared = new Set<Place>()
  function visit(schema: unknown): void {
    const place = places.get(schema)
    if (!place || cleared.has(place)) return
    if (entered.has(place)) refuse(place.path, 'refers to itself without end')
    entered.add(place)
    place.inPlace.forEach(visit)
    cleared.add(place)
  }
  for (const schema of places.keys()) visit(schema)
}

function orRefuse<T>(path: string, make: () => T): T {
  try {
    return make()
  } catch (error) {
    refuse(path, `is refused (${messageOf(error)})`)
  }
}

function refuse(path: string, reason: string): never {
  throw new Error(`the JSON Schema cannot be checked, as "${path}" ${reason}`)
}
