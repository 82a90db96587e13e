import { ConfigError, type RunnerContext, type ToolChoice, type ToolDefinition } from 'pawl'
import { rewriteSchema, type Endpoint, type OfferedTool } from 'pawl/runner-kit'

/** Reads Gemini's calls in the terms of the agent's tools. */
export interface ToolReader {
  ownName(name: string): string
  restoreArguments(name: string, json: string): string
}

interface FunctionCallingConfig {
  mode: 'NONE' | 'ANY' | 'VALIDATED'
  allowedFunctionNames?: string[]
}

/** A tool's name as Gemini gets it. One that begins with a digit or a dash would be refused. */
export function wireName(name: string): string {
  return /^[a-z_]/i.test(name) ? name : `_${name}`
}

/** Gemini takes JSON Schema as it is, but for an object at the root, as OpenAI does when it is not strict. */
function parametersOf({ function: { name, parameters } }: ToolDefinition): ReturnType<typeof rewriteSchema> {
  return rewriteSchema(parameters, { dialect: 'openai', strict: false, owner: `The tool "${name}"` })
}

/** Undoes the changes that `toolFields` makes to names and schemas. */
export function toolReader(tools: readonly ToolDefinition[], offered: OfferedTool[]): ToolReader {
  return {
    ownName(name) {
      const own = tools.find((tool) => wireName(tool.function.name) === name)?.function.name
      // Each action of the computer tool comes as the call of a function that was never declared.
      if (own || !offered.some(({ definition }) => definition.computerUse ?? definition.computer_use))
        return own ?? name
      throw new ConfigError(
        `Pawl cannot run "${name}" of Gemini's computer tool. Offer a function made with tool() in its place.`,
      )
    },
    restoreArguments(name, json) {
      const called = tools.find((tool) => tool.function.name === name)
      return called ? parametersOf(called).restore(json) : json
    },
  }
}

/** The `tools` and `toolConfig` of a request. `isOlder`: the model came before Gemini 3. */
export function toolFields(
  { tools, params, emit }: RunnerContext,
  offered: OfferedTool[],
  { fieldsFor, host }: Endpoint,
  isOlder: boolean,
): { tools?: object[]; toolConfig?: object } {
  // Gemini's own setting holds back functions only.
  const hosted = params.toolChoice === 'none' ? [] : offered.map(({ definition }) => definition)
  const toolChoice = amongFunctions(params.toolChoice, offered)
  if (toolChoice === 'auto' && params.toolChoice !== 'auto' && 'name' in Object(params.toolChoice)) {
    emit({
      type: 'warning',
      code: 'setting_changed',
      message: 'toolChoice was left out, as Gemini cannot be made to use a tool of its own.',
    })
  }
  if (tools.length === 0) return hosted.length > 0 ? { tools: hosted } : {}

  const functionDeclarations = tools.map((tool) => ({
    name: wireName(tool.function.name),
    description: tool.function.description,
    parametersJsonSchema: parametersOf(tool).schema,
  }))
  // Gemini 3 takes functions beside hosted tools only in this form, which Vertex AI does not have.
  const isMixed = hosted.length > 0 && !isOlder && !host.endsWith('aiplatform.googleapis.com')
  const functionCallingConfig = callingConfig(toolChoice, isMixed || tools.some((tool) => tool.function.strict))
  const toolConfig = {
    ...(isMixed && { includeServerSideToolInvocations: true }),
    ...fieldsFor(params).toolConfig,
    ...(functionCallingConfig && { functionCallingConfig }),
  }
  return { tools: [{ functionDeclarations }, ...hosted], ...(Object.keys(toolConfig).length > 0 && { toolConfig }) }
}

/** A choice without the provider's tools, which Gemini's setting cannot name. */
function amongFunctions(choice: ToolChoice | undefined, offered: OfferedTool[]): ToolChoice | undefined {
  const isFunction = (name: string): boolean => !offered.some((tool) => tool.name === name)
  if (typeof choice !== 'object') return choice
  if ('name' in choice) return isFunction(choice.name) ? choice : 'auto'
  const allow = choice.allow.filter(isFunction)
  return allow.length === 0 && choice.allow.length > 0 ? 'auto' : { allow }
}

/** `VALIDATED` leaves the model free to answer, and holds any call to its schema. */
function callingConfig(choice: ToolChoice | undefined, isValidated: boolean): FunctionCallingConfig | undefined {
  if (choice === undefined || choice === 'auto') return isValidated ? { mode: 'VALIDATED' } : undefined
  if (choice === 'required') return { mode: 'ANY' }
  if (choice === 'none') return { mode: 'NONE' }
  if ('name' in choice) return { mode: 'ANY', allowedFunctionNames: [wireName(choice.name)] }
  if (choice.allow.length === 0) return { mode: 'NONE' }
  return { mode: 'VALIDATED', allowedFunctionNames: choice.allow.map(wireName) }
}
