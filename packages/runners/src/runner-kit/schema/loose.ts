import { follow, mapValues, typeOf, type Dialect, type Node } from './node.ts'

const holdsSchemas =
  /^(not|if|then|else|contains|propertyNames|...Of|items|(prefix|additional|unevaluated)(Items|Properties))$/
const holdsMap = /^(properties|patternProperties|\$defs|definitions|dependen(cies|tSchemas))$/

/** Changes only what a provider refuses even when not strict. A root that is `wrapped` is now the field `value`. */
export function loosen(source: Node, dialect: Dialect): { schema: Node; wrapped: boolean } {
  // Recursive schemas often have a bare reference for a root.
  const { $ref, ...beside } = source
  const isBare = $ref && Object.keys(beside).every((key) => /^(\$|def|title|description)/.test(key))
  const top = isBare && follow(source, $ref)?.type === 'object' ? { ...follow(source, $ref), ...beside } : source
  const refused = ['$ref', 'oneOf', 'anyOf', 'allOf', ...(dialect === 'openai' ? ['enum', 'const', 'not'] : [])]
  const wrapped = (top.type ?? (top.items || top.enum || 'object')) !== 'object' || refused.some((key) => key in top)
  let copyName: string | undefined

  function visit(node: Node, inOwnResource?: boolean): Node {
    if (Array.isArray(node)) return node.map((member) => visit(member, inOwnResource))
    if (typeOf(node) !== 'object') return node
    inOwnResource ||= node !== top && /^[^#]/.test(node.$id ?? '')
    const { $schema, ...copy } = mapValues(node, (value, key) => {
      if (holdsMap.test(key)) return mapValues(value, (child) => visit(child, inOwnResource))
      return holdsSchemas.test(key) ? visit(value, inOwnResource) : value
    })
    if (Array.isArray(copy.items)) {
      Object.assign(copy, { prefixItems: copy.items, items: copy.additionalItems ?? {} })
      delete copy.additionalItems
    }
    if (dialect === 'openai' && [copy.type].flat().includes('array')) copy.items ??= {}
    if (copy.$ref) copy.$ref = copy.$ref.replaceAll(/\/items(?=\/\d+(\/|$))/g, '/prefixItems')
    // llama.cpp refuses `#`, and a wrapper would change what it means, so such references go to a copy of the root.
    if (!inOwnResource && (copy.$ref === '#' || (wrapped && /^#\/(?!(\$defs|definitions)\/)/.test(copy.$ref)))) {
      for (copyName = 'root'; top.$defs?.[copyName] !== undefined;) copyName += '_'
      copy.$ref = `#/$defs/${copyName}${copy.$ref.slice(1)}`
    }
    return copy
  }

  const { $id, $defs, definitions, ...body } = visit(top)
  const schema = {
    $id,
    type: 'object',
    ...(wrapped ? { properties: { value: body }, required: ['value'], additionalProperties: false } : body),
    $defs: copyName ? { ...$defs, [copyName]: body } : $defs,
    definitions,
  }
  return { schema: JSON.parse(JSON.stringify(schema)), wrapped }
}
