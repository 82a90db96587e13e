import * as v from 'valibot'
import { lossWarner, toOutput } from '../contracts/content.ts'
import { ConfigError, ToolInputValidationError, ToolOutputValidationError } from '../contracts/errors.ts'
import { defined, isPlain, isRecord, type JsonSchema } from '../contracts/json.ts'
import {
  anyObject,
  callback,
  checkOptions,
  flag,
  once,
  refuseSynonyms,
  spanMs,
  timerMs,
  wholeNumber,
  type Synonyms,
} from '../contracts/options.ts'
import { compileSchema, outputJsonOf, type Schema } from '../schema/compile.ts'
import type { Tool, ToolBody, ToolContext, ToolLike, ToolSchemas } from './types.ts'
import { validateInput, validateOutput } from './validate.ts'

type Definition = ToolBody & { parameters?: unknown; output?: unknown; jsonSchema?: JsonSchema } & Pick<
    Tool,
    'provider'
  >

const definitionSchema = once(() =>
  v.strictObject({
    name: v.pipe(
      v.string(),
      v.check((name) => /^[\w-]{1,64}$/.test(name), 'must be 1 to 64 letters, digits, "_" or "-"'),
    ),
    description: v.optional(v.string()),
    parameters: v.optional(v.unknown()),
    output: v.optional(v.unknown()),
    jsonSchema: v.optional(anyObject()),
    provider: v.optional(anyObject()),
    strict: flag(),
    execute: callback(),
    timeoutMs: v.optional(timerMs()),
    retries: v.optional(wholeNumber(0)),
    cache: v.optional(v.lazy((cache) => (isRecord(cache) ? v.strictObject({ ttlMs: spanMs() }) : v.boolean()))),
    approval: v.optional(v.custom(isApprovalRule, 'must be a boolean or a function')),
    approvalTtlMs: v.optional(spanMs()),
    idempotent: flag(),
    readOnly: flag(),
    sequential: flag(),
    background: flag(),
    client: flag(),
  }),
)

function isApprovalRule(approval: unknown): boolean {
  return typeof approval === 'boolean' || typeof approval === 'function'
}

const synonyms: Synonyms = {
  input: 'parameters',
  inputSchema: 'parameters',
  input_schema: 'parameters',
  schema: 'parameters',
  outputSchema: 'output',
  needsApproval: 'approval',
  requireApproval: 'approval',
  handler: 'execute',
  timeout: 'timeoutMs',
  maxRetries: 'retries',
}

const noParameters = once(() => v.object({}))

// Only a cache: plugins return the same objects turn after turn, and converting a schema is slow.
const madeTools = new WeakMap<object, Tool>()

/** Checks a flat definition and makes a tool of it. `schemas` are those of the tool it was copied from. */
export function defineTool(definition: Definition, schemas?: ToolSchemas): Tool<any, any, any, any, any> {
  const subject = typeof definition?.name === 'string' ? `tool "${definition.name}"` : 'tool'
  refuseSynonyms(`The ${subject}`, definition, synonyms)
  checkOptions(`The ${subject}`, definitionSchema(), definition)
  refuseInstance(definition)
  refuseIdleOptions(subject, definition)
  const { name, description, parameters = noParameters(), output, jsonSchema, strict, ...options } = definition
  const compile = (source: unknown): Schema =>
    compileSchema(source, { owner: `The parameters of the ${subject}`, jsonSchema })
  let input = schemas?.input
  if (!input || input.json !== parameters) input = compile(parameters)
  else if (jsonSchema) input = { ...input, json: compile(noParameters()).json }
  const tool: Tool = {
    type: 'function',
    name,
    function: defined({ name, description, parameters: input.json, strict }),
    ...options,
    run(args, ctx) {
      // `this` may be a copy with another `execute`.
      return runDirectly(this?.['~schemas'] ? toTool(this) : tool, args, ctx)
    },
    '~schemas': {
      input,
      outputSource: output ?? schemas?.outputSource,
      output:
        output === undefined
          ? schemas?.output
          : compileSchema(output, { owner: `The output of the ${subject}`, describe: false }),
    },
  }
  // Left out of copies, where it would override a new name given in `function`.
  Object.defineProperty(tool, 'name', { enumerable: false })
  Object.defineProperty(tool, 'outputSchema', { get: describeOutput })
  madeTools.set(tool, tool)
  return tool
}

/** The `Tool` for any accepted shape, checked and made once for each object. For plugins that take tools. */
export function toTool(given: ToolLike): Tool {
  if (!isRecord(given)) throw new ConfigError(`A tool must be an object, not ${typeof given}. Make one with tool().`)
  const known = madeTools.get(given)
  if (known) return known
  if ('~config' in given) throw new ConfigError('An agent is not a tool. Wrap it in asTool().')
  refuseInstance(given)
  const { type = 'function', function: nested, run, '~schemas': schemas, ...rest } = given as Partial<Tool>
  if (type !== 'function') {
    throw new ConfigError(
      `A tool's type must be "function". Wrap a provider's "${String(type)}" tool in providerTool().`,
    )
  }
  // On anything but a copy of a `Tool`, `run` is a misspelt `execute`, and is left in to be refused.
  const tool = defineTool({ ...nested, ...rest, ...(run && !schemas && { run }) } as Definition, schemas)
  madeTools.set(given, tool)
  return tool
}

function describeOutput(this: Tool): JsonSchema | undefined {
  const { outputSource } = this['~schemas']
  return outputSource === undefined ? undefined : outputJsonOf(outputSource)
}

function refuseIdleOptions(
  subject: string,
  { execute, timeoutMs, retries, cache, provider, approval, client, background }: Definition,
): void {
  if (client && (execute || background)) {
    throw new ConfigError(`The ${subject} is run by the client, so it cannot have execute or background.`)
  }
  if (!execute && provider && approval) {
    throw new ConfigError(`The ${subject} has no execute, so its provider runs it, and no approval can hold it back.`)
  }
  if (!execute && (timeoutMs || retries || cache)) {
    throw new ConfigError(`The ${subject} has no execute, so it cannot have timeoutMs, retries or cache.`)
  }
  if (Object(execute)[Symbol.toStringTag]?.endsWith('GeneratorFunction')) {
    throw new ConfigError(`The ${subject} has a generator as execute. Return the output, and yield by ctx.progress().`)
  }
  if (retries && '~executor' in Object(execute)) {
    throw new ConfigError(`The ${subject} cannot have retries: starting it afresh would repeat its effects.`)
  }
}

/** Copying an instance would drop its methods, `approval` among them. */
function refuseInstance(definition: object): void {
  if (!isPlain(definition)) throw new ConfigError('A tool must be a plain object, not an instance of a class.')
}

/** `tool.run`: one call outside any turn. `given` replaces parts of a context that otherwise does nothing. */
async function runDirectly(tool: Tool, args: unknown, given: Partial<ToolContext> = {}): Promise<unknown> {
  if (!tool.execute) throw new ConfigError(`The tool "${tool.function.name}" has no execute, so it cannot be run.`)
  const input = await validateInput(tool, args)
  if (!input.ok) throw new ToolInputValidationError(input.error)
  const id = crypto.randomUUID()
  const ctx: ToolContext = {
    threadId: id,
    turnId: id,
    runId: id,
    toolCallId: id,
    idempotencyKey: id,
    path: [],
    history: [],
    loadHistory: async () => ctx.history,
    state: {},
    context: undefined,
    setState() {},
    progress() {},
    write() {},
    warn() {},
    ...given,
    signal: given.signal ?? new AbortController().signal,
  }
  const returned = await tool.execute(input.output, ctx)
  const outcome = await validateOutput(tool, returned, (value) => toOutput(value, lossWarner(tool.name, ctx.warn)))
  if (!outcome.ok) throw new ToolOutputValidationError(outcome.error)
  return outcome.output
}
