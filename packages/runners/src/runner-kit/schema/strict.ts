import { follow, typeOf, type Dialect, type Node } from './node.ts'
import { match, type Fillers } from './restore.ts'

const formats = 'date-time|time|date|duration|email|hostname|ipv4|ipv6|uuid'

/** What each dialect enforces, tested on `keyword=value`, and its caps. Other keywords go into the description. */
const dialects = {
  openai: {
    keeps: RegExp(
      `^((m|exclusiveM)(in|ax)imum=|multipleOf=|m..Items=|format=(${formats})$|pattern=(?!.*(\\(\\?<?[=!]|\\\\[1-9k])))`,
      's',
    ),
    caps: { properties: 5000, levels: 10, 'enum values': 1000, characters: 120_000 },
  },
  anthropic: {
    keeps: RegExp(
      `^(default=|minItems=[01]$|format=(${formats}|uri)$|pattern=(?!.*(\\(\\?<?[=!]|\\\\[1-9kbB]|\\d{3}})))`,
      's',
    ),
    caps: { 'optional properties': 24, unions: 16 },
  },
}

/** The strict form of a loosened schema, and the properties in which `null` stands for absence. Throws if there is none. */
export function tighten(root: Node, dialect: Dialect, wrapped: boolean): { schema: Node; fillers: Fillers } {
  const { keeps } = dialects[dialect]
  const caps: Record<string, number> = { ...dialects[dialect].caps, parts: 100_000 }
  const totals: Record<string, number> = {}
  const names = new Map<unknown, string>()
  const $defs: Node = {}
  const optionals: [properties: Node, key: string][] = []

  function refuse(path: string[], reason: string): never {
    const field = path.slice(Number(wrapped)).join('.')
    throw new Error(`${field ? `"${field}"` : 'the root'} ${reason}`)
  }

  function count(what: string, path: string[], amount: number = 1): void {
    totals[what] = (totals[what] ?? 0) + amount
    if (totals[what] > caps[what]!) refuse(path, `passes the limit of ${caps[what]} ${what}`)
  }

  /** The schemas that all apply to one value. */
  function partsOf(node: Node | undefined, path: string[]): Node[] {
    count('parts', path)
    const { allOf = [], ...own } = { ...node }
    if (own.$id && node !== root && JSON.stringify(own).includes('"$ref"')) refuse(path, 'has references under an $id')
    return [...allOf.flatMap((part: Node) => partsOf(part, path)), own]
  }

  function reference(ref: string, path: string[]): Node {
    const target = follow(root, ref)
    let name = names.get(target)
    if (!name) {
      names.set(target, (name = `${ref.match(/\w*$/)![0].slice(0, 40)}_${names.size}`))
      count('characters', path, name.length)
      $defs[name] = convert(target, path, 0)
    }
    if (!$defs[name] && dialect === 'anthropic') refuse(path, 'is recursive')
    return { $ref: `#/$defs/${name}` }
  }

  function convert(node: Node | undefined, path: string[], level: number): Node {
    const parts = partsOf(node, path)
    const pointer = parts.find((part) => part.$ref)
    const union = parts.find((part) => part.anyOf ?? part.oneOf)
    const merged: Node = Object.assign({}, ...parts)
    const { description, title, default: preset } = merged
    const replacing = (old: Node, key: string, next?: Node): Node => ({
      allOf: [next, ...parts.map((part) => (part === old ? { ...part, [key]: undefined } : part))],
    })
    const noted = (wire: Node, notes: Node): Node => {
      const text = [description, JSON.stringify(notes)].filter((line) => line && line !== '{}').join('\n')
      return text ? { ...wire, description: text } : wire
    }

    if (pointer) {
      const target =
        follow(root, pointer.$ref) ?? refuse(path, `refers to "${pointer.$ref}", which is not a local path`)
      const addsShape = (part: Node): boolean =>
        part.properties ?? part.required ?? part.items ?? (part !== pointer && part.$ref)
      if (union || parts.some(addsShape)) return convert(replacing(pointer, '$ref', target), path, level)
      const wire = reference(pointer.$ref, path)
      // Nothing may stand beside a reference.
      if (!description && preset === undefined) return wire
      count('unions', path)
      return noted({ anyOf: [wire] }, { default: preset })
    }
    if (union) {
      const key = union.anyOf ? 'anyOf' : 'oneOf'
      for (const part of parts) for (const note of ['description', 'title', 'default']) delete part[note]
      count('unions', path)
      const anyOf = union[key].map((member: Node) => convert(replacing(union, key, member), path, level))
      return noted({ anyOf }, { default: preset })
    }

    const values: unknown[] | undefined = 'const' in merged ? [merged.const] : merged.enum
    const implied = values
      ? [...new Set(values.map(typeOf))]
      : merged.properties
        ? ['object']
        : merged.items
          ? ['array']
          : []
    // The narrowest list of types, as a member of a union often narrows the list beside it.
    const [types = implied] = parts
      .flatMap((part) => (part.type ? [[part.type].flat()] : []))
      .sort((a, b) => a.length - b.length)
    if (types.length === 0) refuse(path, 'has no type')
    if (values && /object|array/.test(`${implied}`)) refuse(path, 'lists objects or arrays as its values')
    if (types.length > 1) count('unions', path)
    count('enum values', path, values?.length ?? 0)
    count('characters', path, values?.join('').length ?? 0)
    const wire: Node = { type: types.length > 1 ? types : types[0], ...(title && { title }) }
    const notes: Node = {}
    for (const [key, value] of Object.entries(merged)) {
      if (/^(\$|type$|title$|description$|properties$|required$|additionalProperties$|items$|definitions$)/.test(key))
        continue
      if (key === 'enum' || key === 'const' || keeps.test(`${key}=${typeof value === 'object' ? '' : value}`))
        wire[key] = value
      else notes[key] = value
    }

    if (/object|array/.test(`${types}`) && level >= caps.levels!)
      refuse(path, `passes the limit of ${caps.levels} levels`)
    if (types.includes('array')) {
      const items = { allOf: parts.map((part) => part.items) }
      const hasRest = Object.keys(merged.items ?? {}).length > 0
      const members = merged.prefixItems && { anyOf: [...merged.prefixItems, ...(hasRest ? [items] : [])] }
      wire.items = convert(members ?? items, path, level + 1)
    }
    if (types.includes('object')) {
      const required = parts.flatMap((part) => part.required ?? [])
      const conditional = [
        merged.then,
        merged.else,
        ...Object.values({ ...merged.dependencies, ...merged.dependentSchemas }),
      ]
      const declared = [...parts, ...conditional].flatMap((part) => Object.keys(part?.properties ?? {}))
      const keys = [...new Set([...declared, ...required])]
      const { additionalProperties: rest = merged.unevaluatedProperties } = merged
      const takesNothing = rest === false || (node === root && merged.properties && !rest)
      if (merged.patternProperties || Object.keys(rest ?? {}).length > 0 || (keys.length === 0 && !takesNothing)) {
        refuse(path, 'is a record, with keys that are not listed')
      }
      const entries = keys.map((key) => {
        count('properties', [...path, key])
        count('characters', [...path, key], key.length)
        if (!required.includes(key)) count('optional properties', [...path, key])
        return [key, convert({ allOf: parts.map((part) => part.properties?.[key]) }, [...path, key], level + 1)]
      })
      wire.properties = Object.fromEntries(entries)
      wire.required = keys.filter((key) => dialect === 'openai' || required.includes(key))
      wire.additionalProperties = false
      for (const key of wire.required) if (!required.includes(key)) optionals.push([wire.properties, key])
    }
    return noted(wire, notes)
  }

  const schema = convert(root, [], 0)
  if (names.size > 0) schema.$defs = $defs
  // Left to the end, when it is known whether each reference allows a null of its own.
  const fillers: Fillers = new Set()
  for (const [properties, key] of optionals) {
    if (match(schema, fillers, null, properties[key]).misses === 0) continue
    properties[key] = { anyOf: [properties[key], { type: 'null' }] }
    fillers.add(properties[key])
  }
  return { schema, fillers }
}
