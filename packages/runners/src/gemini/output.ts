import type { JsonSchema } from 'pawl'
import { rewriteSchema } from 'pawl/runner-kit'

const holdsSchemas = /^(items|prefixItems|additionalProperties|anyOf|oneOf|allOf)$/
const holdsNamedSchemas = /^(properties|\$defs|definitions)$/

/** An agent's `output` schema as Gemini takes it for `responseJsonSchema`, and the way back for the answer. */
export function responseSchemaFor(outputSchema: JsonSchema): ReturnType<typeof rewriteSchema> {
  const owner = "The agent's output schema"
  const { schema, restore } = rewriteSchema(outputSchema, { dialect: 'openai', strict: false, owner })
  return { schema: adapt(schema) as JsonSchema, restore }
}

/** Gemini ignores `const`, has enums only of strings and numbers, and allows only `$` keywords beside a `$ref`. */
function adapt(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(adapt)
  if (typeof node !== 'object' || node === null) return node
  const keywords = Object.entries(node).filter(([keyword]) => !('$ref' in node) || keyword.startsWith('$'))
  return Object.fromEntries(keywords.map(adaptKeyword))
}

function adaptKeyword([keyword, value]: [string, unknown]): [string, unknown] {
  if (keyword === 'const' && (typeof value === 'string' || typeof value === 'number')) return ['enum', [value]]
  if (holdsSchemas.test(keyword)) return [keyword, adapt(value)]
  if (!holdsNamedSchemas.test(keyword)) return [keyword, value]
  return [keyword, Object.fromEntries(Object.entries(value as object).map(([name, child]) => [name, adapt(child)]))]
}
