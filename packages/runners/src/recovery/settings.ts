import type { Item, ModelParams, ReasoningEffort, RunnerContext, ToolDefinition } from 'pawl'
import { digest } from '../wire/digest.ts'
import { isFromModel } from '../wire/items.ts'
import { memo } from '../wire/memo.ts'
import { splitSystem, withSchemaInPrompt } from '../wire/request.ts'

/** A setting that some models refuse, and that the core can do without, as it checks calls and answers itself. */
export interface Setting {
  name: string
  /** Matches a refusal that names it. */
  refusal: RegExp
  isUsed(context: RunnerContext): boolean
  /** All that the refusal may depend on. The runner weakens other requests with the same. Without it, only the thread's are. */
  subject?(context: RunnerContext): unknown
  weaken(context: RunnerContext): RunnerContext
  /** What became of it in a weakened request, for the warning. */
  sent(context: RunnerContext): string
}

/** What a runner remembers a refused setting by. */
export function keyOf({ name, subject }: Setting, context: RunnerContext): string {
  const { model, body = {} } = context.params
  const related = Object.entries(body).filter(([field]) => /think|reason|temp|tool|config/i.test(field))
  return JSON.stringify([model, name, subject?.(context), related])
}

const digestOf = /* @__PURE__ */ memo((value: object) => digest(JSON.stringify(value)))
const leftOut = (): string => 'left out'

function withParams(context: RunnerContext, params: ModelParams): RunnerContext {
  return { ...context, params: { ...context.params, ...params } }
}

/** A field that runners add by default, and that `undefined` in a `body` removes. */
function defaultField(name: string): Setting {
  return {
    name,
    refusal: new RegExp(name === 'include' ? '^include|[\'"`]include\\b|(parameter|argument|field):? include' : name),
    isUsed: ({ params: { body = {} } }) => !(name in body) || body[name] !== undefined,
    subject: () => '',
    weaken: (context) => withParams(context, { body: { ...context.params.body, [name]: undefined } }),
    sent: leftOut,
  }
}

/** Something in the tools' schemas, which `edit` takes out of one tool. */
function inTools(name: string, refusal: RegExp, edit: (tool: ToolDefinition) => ToolDefinition): Setting {
  const edited = memo(edit)
  const affected = ({ tools }: RunnerContext): ToolDefinition[] => tools.filter((tool) => edited(tool) !== tool)
  return {
    name,
    refusal,
    isUsed: (context) => affected(context).length > 0,
    subject: (context) => digest(affected(context).map(digestOf).join()),
    weaken: (context) => ({ ...context, tools: context.tools.map(edited) }),
    sent: () => "left out of the tools' schemas",
  }
}

function withoutPatterns(tool: ToolDefinition): ToolDefinition {
  const bare = JSON.stringify(tool, (key, value) =>
    key === 'pattern' && typeof value === 'string' ? undefined : value,
  )
  return bare === JSON.stringify(tool) ? tool : JSON.parse(bare)
}

/** The outer levels give way to the nearest that every reasoning model has, and those to the model's default. */
const nearerEffort: Partial<Record<ReasoningEffort, ReasoningEffort>> = {
  none: 'low',
  minimal: 'low',
  xhigh: 'high',
  max: 'high',
}

const isSystem = (item: Item): boolean => item.type === 'message' && item.role === 'system'
const asUser = /* @__PURE__ */ memo((item: Item): Item => (isSystem(item) ? ({ ...item, role: 'user' } as Item) : item))
const begin: Item = { type: 'message', role: 'user', content: 'Begin.' }
const noted: Item = { type: 'message', role: 'assistant', content: 'Noted.' }
const goOn: Item = { type: 'message', role: 'user', content: 'Continue.' }

/** Many chat templates want the user first and last, a system message only before that, and an answer to each result. */
function inStrictOrder(history: readonly Item[]): Item[] {
  const items = history.flatMap((item, at) =>
    item.type === 'message' && !isFromModel(item) && history[at - 1]?.type === 'tool_result'
      ? [noted, asUser(item)]
      : asUser(item),
  )
  if (!items[0] || isFromModel(items[0])) items.unshift(begin)
  if (items.at(-1)!.type === 'message' && isFromModel(items.at(-1)!)) items.push(goOn)
  return items
}

/** The provider's own way to load tools in mid-conversation. */
export const deferredTools: Setting = {
  name: 'deferTools',
  refusal: /defer_loading|tool_reference|additional_tools/,
  isUsed: ({ deferTools }) => deferTools !== undefined,
  weaken: (context) => ({ ...context, deferTools: undefined }),
  sent: leftOut,
}

/** Thinking within a budget cannot go on in a tool loop that has no thinking. This is for one request only. */
export const thinkingOff: Setting = {
  name: 'thinking',
  refusal: /thinking/,
  isUsed: (context) => context.items.at(-1)?.type === 'tool_result' && defaultField('thinking').isUsed(context),
  weaken: (context) => withParams(defaultField('thinking').weaken(context), { reasoningEffort: undefined }),
  sent: () => 'turned off until the tool loop ends',
}

/** The settings that a refusal can name, in the order in which they are suspected. */
export const settings: Setting[] = [
  ...['prompt_cache_key', 'include', 'stream_options'].map(defaultField),
  {
    name: 'temperature',
    refusal: /temperature/i,
    isUsed: ({ params }) => params.temperature !== undefined,
    subject: ({ params }) => [params.temperature, params.reasoningEffort],
    weaken: (context) => withParams(context, { temperature: undefined }),
    sent: leftOut,
  },
  {
    name: 'toolChoice',
    refusal: /tool.?choice|forc\w+ (a )?(tool|function)|function.calling.(config|mode)/i,
    isUsed: ({ params: { toolChoice } }) => toolChoice === 'required' || typeof toolChoice === 'object',
    // Some models refuse a forced tool only while they think.
    subject: ({ params: { toolChoice: choice, reasoningEffort } }) => [
      typeof choice === 'object' ? Object.keys(choice) : choice,
      reasoningEffort,
    ],
    weaken: (context) => withParams(context, { toolChoice: 'auto' }),
    sent: () => 'sent as "auto"',
  },
  {
    name: 'reasoningEffort',
    refusal: /effort|reasoning|thinking|budget.tokens/i,
    isUsed: ({ params }) => params.reasoningEffort !== undefined,
    subject: ({ params, tools, providerTools }) => [
      params.reasoningEffort,
      params.maxOutputTokens,
      params.toolChoice,
      !params.outputSchema,
      tools.length > 0,
      providerTools,
    ],
    weaken: (context) => withParams(context, { reasoningEffort: nearerEffort[context.params.reasoningEffort!] }),
    sent: ({ params }) => (params.reasoningEffort ? `sent as "${params.reasoningEffort}"` : leftOut()),
  },
  inTools('pattern', /regex|regular expression|pattern/i, withoutPatterns),
  inTools('strict', /\bstrict|compil|grammar|schemas? (contains|is) too|tools\W+\d|schema for function/i, (tool) =>
    tool.function.strict ? { ...tool, function: { ...tool.function, strict: false } } : tool,
  ),
  {
    name: 'outputSchema',
    refusal: /schema|compil|grammar|(response|output|text|config).?(format|mime)|json.(mode|object)|structured.output/i,
    isUsed: ({ params }) => params.outputSchema !== undefined,
    subject: ({ params, tools, providerTools }) => [digestOf(params.outputSchema!), digestOf(tools), providerTools],
    weaken: withSchemaInPrompt,
    sent: () => 'asked for in the prompt',
  },
  {
    name: 'roles',
    refusal: /alternat|system (message|role)|\broles?\b|user (query|message)|prefill/i,
    isUsed(context) {
      const { history } = splitSystem(context)
      return inStrictOrder(history).some((item, at) => item !== history[at])
    },
    weaken(context) {
      const { system, history } = splitSystem(context)
      return { ...context, instructions: system.join('\n\n'), items: inStrictOrder(history) }
    },
    sent: () => 'put in a strict order',
  },
  deferredTools,
]
