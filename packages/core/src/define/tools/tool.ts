import type { StandardSchemaV1 } from '@standard-schema/spec'
import { ConfigError } from '../contracts/errors.ts'
import type { Jsonified, JsonSchema } from '../contracts/json.ts'
import { defineTool } from './define.ts'
import type { Tool, ToolBody, ToolContext } from './types.ts'

type Accepted<Schema, Otherwise> = Schema extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Schema> : Otherwise

/** What a schema makes of a valid value, or `Otherwise` where there is no schema. */
export type Validated<Schema, Otherwise> = Schema extends StandardSchemaV1
  ? StandardSchemaV1.InferOutput<Schema>
  : Otherwise

// Conditional as a whole, so that TypeScript resolves it before it reads `execute`. With only the return type
// conditional, a returned 'a' would be widened to string before it met an enum in the schema.
type Execute<Input, Output, Returned, Context> = [Output] extends [StandardSchemaV1]
  ? (input: Input, ctx: ToolContext<Context>) => NoInfer<Accepted<Output, never> | PromiseLike<Accepted<Output, never>>>
  : (input: Input, ctx: ToolContext<Context>) => Returned | PromiseLike<Returned>

/** Defines a tool with a Standard Schema (Valibot, Zod, ArkType), from which its types are inferred. */
export function tool<
  Parameters extends StandardSchemaV1 = StandardSchemaV1<Record<string, never>>,
  Output extends StandardSchemaV1 | undefined = undefined,
  Returned = unknown,
  Context = unknown,
  const Name extends string = string,
>(
  definition: Omit<ToolBody<StandardSchemaV1.InferOutput<Parameters>, unknown, Context>, 'execute'> & {
    name: Name
    /** Validates the model's arguments. Leave it out for a tool that takes none. */
    parameters?: Parameters
    /** Validates what `execute` returns, or what `answer()` supplies. */
    output?: Output
    /** What the model is shown, in place of the JSON Schema made from `parameters`. */
    jsonSchema?: JsonSchema
    /** Does the work. A throw becomes a failed result. Without it, the turn pauses until `answer()` gives the output. */
    execute?: Execute<StandardSchemaV1.InferOutput<Parameters>, Output, Returned, Context>
  },
): Tool<
  StandardSchemaV1.InferInput<Parameters>,
  Jsonified<Validated<Output, Returned>>,
  Context,
  StandardSchemaV1.InferOutput<Parameters>,
  Name
> {
  const made = defineTool(definition)
  if (definition.parameters && !('~standard' in Object(definition.parameters))) {
    throw new ConfigError(`The tool "${definition.name}" has no Standard Schema. For JSON Schema, use rawTool().`)
  }
  return made
}

/** Defines a tool with JSON Schema. Annotate the first parameter of `execute` to type its input. */
export function rawTool<Input = any, Returned = unknown, Context = unknown, const Name extends string = string>(
  definition: ToolBody<Input, Returned, Context> & {
    name: Name
    /** Validates the model's arguments. Leave it out for a tool that takes none. */
    parameters?: JsonSchema
    /** Validates what `execute` returns, or what `answer()` supplies. */
    output?: JsonSchema
  },
): Tool<Input, Jsonified<Returned>, Context, Input, Name> {
  return defineTool(definition)
}
