import {
  checkOptions,
  ConfigError,
  DuplicateToolError,
  durableTool,
  toTool,
  type DurableContext,
  type Json,
  type Tool,
  type ToolLike,
} from 'pawl'
import * as v from 'valibot'
import { declareTools } from './declarations/tools.ts'
import { createLogs, maxResultLength, report, type CodeResult, type IssuedCall } from './report.ts'
import type { Limits, Sandbox } from './sandbox.ts'

/** The options of `codeMode`. */
export interface CodeModeOptions<Context = unknown> {
  /**
   * What a program can call, and lists of those. An empty list is taken for that of a server which is down.
   * The model cannot call them directly unless the agent has them too.
   */
  tools: readonly (ToolLike<Context> | readonly ToolLike<Context>[])[]
  /** Where programs run: `quickjs()`. */
  sandbox: Sandbox
  /** What one program may use. Past a limit it ends with a failed result, which it cannot catch. */
  limits?: { [Name in keyof Limits]?: Limits[Name] | undefined } | undefined
}

const mebibyte = 2 ** 20
const maxCodeLength = 100_000

/** Makes the tool `run_code`, with which the model writes one program in place of many rounds of calls. */
export function codeMode<Context = unknown>(
  options: CodeModeOptions<Context>,
): Tool<{ code: string }, CodeResult, Context, { code: string }> {
  const { limits } = checkOptions('codeMode()', optionsSchema(), options)
  const { sandbox } = options
  const tools = toolsByName(options.tools.flat())
  const lacksTools = [options.tools, ...options.tools].some((each) => Array.isArray(each) && each.length === 0)

  async function execute({ code }: { code: string }, ctx: DurableContext<Context>): Promise<CodeResult> {
    const logs = createLogs()
    const unfinished = new Set<IssuedCall>()
    const succeeded: IssuedCall[] = []
    let issued = 0

    async function call(toolName: string, input: Json): Promise<unknown> {
      const tool = tools.get(toolName) ?? absentTool(toolName)
      const issuedCall = { toolName, input }
      unfinished.add(issuedCall)
      try {
        const output = await ctx.call(String(++issued), tool, input)
        if (!tool.readOnly) succeeded.push(issuedCall)
        return output
      } finally {
        unfinished.delete(issuedCall)
      }
    }

    const ending = await sandbox.run({
      code: withoutFence(code),
      toolNames: [...tools.keys()],
      lacksTools,
      limits,
      seed: ctx.idempotencyKey,
      signal: ctx.signal,
      now: () => ctx.now(),
      call,
      log: logs.add,
    })
    return report(ending, { code, logs: logs.lines, unfinished: [...unfinished], succeeded })
  }

  return durableTool({
    name: 'run_code',
    description: describe([...tools.values()], sandbox, limits),
    parameters: v.object({
      code: v.pipe(v.string(), v.maxLength(maxCodeLength), v.description('The body of an async function')),
    }),
    execute,
  })
}

function optionsSchema(): v.GenericSchema<unknown, { limits: Limits }> {
  const between = (least: number, most: number): v.GenericSchema<unknown, number> =>
    v.custom<number>(
      (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
      `must be a whole number from ${least} to ${most}`,
    )
  const limits = v.strictObject({
    calls: v.optional(between(1, Number.MAX_SAFE_INTEGER), 1000),
    memoryBytes: v.optional(between(mebibyte, 1024 * mebibyte), 32 * mebibyte),
    instructions: v.optional(between(1, Number.MAX_SAFE_INTEGER), 10_000_000),
  })
  return v.strictObject({
    tools: v.array(v.unknown(), 'must be an array of tools. For those of mcp(), pass `await server.extendTools(ctx)`'),
    sandbox: v.custom((sandbox) => typeof Object(sandbox).run === 'function', 'must be the result of quickjs()'),
    limits: v.optional(limits, {}),
  })
}

function toolsByName(given: readonly ToolLike[]): Map<string, Tool> {
  const tools = new Map<string, Tool>()
  for (const each of given) {
    if ('extendTools' in Object(each)) {
      throw new ConfigError('codeMode() takes tools, not a plugin. For mcp(), pass `await server.extendTools(ctx)`.')
    }
    const tool = toTool(each)
    const { name } = tool.function
    if (tool.provider) {
      throw new ConfigError(`codeMode(): only a model can call the provider's tool "${name}". Give it to the agent.`)
    }
    if (tools.has(name)) throw new DuplicateToolError(`codeMode() has two tools named "${name}". Rename or remove one.`)
    tools.set(name, tool)
  }
  return tools
}

/** Stands in for a tool whose server is down, so that a program can be replayed, and its approved calls wait. */
function absentTool(name: string): Tool {
  function execute(): never {
    throw Object.assign(new Error(`The tool "${name}" is not available now.`), {
      code: 'tool_unavailable',
      toolName: name,
    })
  }
  return toTool({ name, parameters: v.looseObject({}), execute })
}

function describe(tools: readonly Tool[], sandbox: Sandbox, { calls }: Limits): string {
  return [
    'Runs a program: the body of an async JavaScript or TypeScript function.',
    `It may make up to ${calls} calls with \`await tools.NAME(input)\`, and should end with \`return\`.`,
    `You see only what it returns (JSON, up to ${maxResultLength} characters) and what it gives to console.log.`,
    'A failed call throws an error with `code` and `message`. Await every call. Nothing is kept between programs.',
    `${sandbox.description}\n\n${declareTools(tools)}`,
  ].join(' ')
}

/** Models often wrap code in a Markdown fence. Its lines are left blank, so that line numbers stay true. */
function withoutFence(code: string): string {
  const text = code.trimEnd()
  const [opening, fence] = /^\s*(`{3,})(?:(?:js|ts|javascript|typescript)\b|\w+(?=\r?\n))?/i.exec(text) ?? []
  if (!opening || !fence || !text.endsWith(fence)) return code
  return opening.replace(/[^\n]/g, '') + text.slice(opening.length, -fence.length)
}
