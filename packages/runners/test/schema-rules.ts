import { expect } from 'vitest'

const formats = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid']
const shared = 'type title description enum const anyOf $ref $defs properties required additionalProperties items'
const allowed = {
  openai: `${shared} pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems`,
  anthropic: `${shared} pattern format default minItems`,
}

/** Asserts a provider's rules for the root of any schema. */
export function expectObjectRoot(schema, dialect) {
  expect(schema.type).toBe('object')
  const refused = ['$schema', 'oneOf', 'anyOf', 'allOf', ...(dialect === 'openai' ? ['enum', 'not'] : [])]
  expect(refused.filter((keyword) => keyword in schema)).toEqual([])
}

/** Asserts a provider's rules for strict mode, written out apart from the code that follows them. */
export function expectStrict(root, dialect) {
  expectObjectRoot(root, dialect)
  const visit = (node, refs) => {
    expect(Object.keys(node).filter((keyword) => !allowed[dialect].split(' ').includes(keyword))).toEqual([])
    if (node.$ref) {
      expect(Object.keys(node)).toEqual(['$ref'])
      if (dialect === 'anthropic') expect(refs).not.toContain(node.$ref)
      if (!refs.includes(node.$ref)) visit(root.$defs[node.$ref.replace('#/$defs/', '')], [...refs, node.$ref])
      return
    }
    expect('type' in node).toBe(!node.anyOf)
    expect(node.anyOf).not.toEqual([])
    if (node.format) expect(dialect === 'openai' ? formats : [...formats, 'uri']).toContain(node.format)
    expect(node.pattern ?? '').not.toMatch(/\(\?<?[=!]/)
    if (dialect === 'anthropic') expect(node.minItems ?? 0).toBeLessThan(2)
    if ([node.type].flat().includes('array')) visit(node.items, refs)
    if ([node.type].flat().includes('object')) {
      expect(node.additionalProperties).toBe(false)
      if (dialect === 'openai') expect(node.required.toSorted()).toEqual(Object.keys(node.properties).toSorted())
    }
    for (const child of [...(node.anyOf ?? []), ...Object.values(node.properties ?? {})]) visit(child, refs)
  }
  visit(root, [])
}
