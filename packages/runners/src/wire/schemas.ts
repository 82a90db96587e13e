import type { JsonSchema, RunnerContext, ToolDefinition } from 'pawl'
import type { OutputSchema } from '../schema/index.ts'
import type { Dialect } from '../schema/node.ts'
import { rewrite } from '../schema/rewrite.ts'
import type { Restore } from './calls.ts'
import { wireJson } from './json.ts'
import { memo } from './memo.ts'

/** A tool with a schema that the provider accepts. `strict` is `true` or absent. */
export interface WireTool {
  name: string
  description: string | undefined
  parameters: JsonSchema
  strict: true | undefined
}

/** A request's tools and typed output as the provider gets them, and the ways back. */
export interface WireSchemas {
  /** The JSON text of each tool. */
  tools: string[]
  restoreArguments: Restore
  output: OutputSchema | undefined
}

/** Converts the schemas of a request for one API. */
export type SchemaWriter = (request: Pick<RunnerContext, 'tools' | 'params'>) => Promise<WireSchemas>

/** The code for strict schemas, which is loaded by the first request that has one. */
let strictSchemas: typeof import('../schema/index.ts') | undefined

/** A writer that converts each tool once. `shape` gives a tool's form on the wire. */
export function schemaWriter(
  dialect: Dialect,
  shape: (tool: WireTool) => unknown,
  allowStrict: boolean = true,
): SchemaWriter {
  const isStrict = (tool: ToolDefinition): boolean => allowStrict && tool.function.strict === true
  const convert = memo((tool: ToolDefinition) => {
    const { name, description, parameters } = tool.function
    const owner = `The tool "${name}"`
    const strict = isStrict(tool) || undefined
    const { schema, restore } = strict
      ? strictSchemas!.rewriteSchema(parameters, { dialect, strict, owner })
      : rewrite(parameters, dialect, owner)
    return { text: wireJson(shape({ name, description, parameters: schema, strict })), restore }
  })

  return async ({ tools, params: { outputSchema } }) => {
    if (outputSchema || tools.some(isStrict)) strictSchemas ??= await import('../schema/index.ts')
    return {
      tools: tools.map((tool) => convert(tool).text),
      restoreArguments(name, text) {
        const tool = tools.find((candidate) => candidate.function.name === name)
        return tool ? convert(tool).restore(text) : text
      },
      output: outputSchema && strictSchemas!.outputSchemaFor(outputSchema, { dialect }),
    }
  }
}
