import type { Item, ModelParams, RunnerContext, ToolDefinition } from 'pawl'
import { digest } from '../wire/digest.ts'
import { isFromModel } from '../wire/items.ts'
import { memo } from '../wire/memo.ts'
import { splitSystem, withSchemaInPrompt } from '../wire/request.ts'

/** A setting that some models refuse, and that the core can do without, as it checks calls and answers itself. */
export interface Setting {
  name: string
  /** Matches a refusal that names it. */
  refusal: RegExp
  /** The request with the setting one step weaker, unless it has none to weaken. */
  weaken(context: RunnerContext): RunnerContext | undefined | false
  /** Set if the need comes from a thread's content, and is not to be remembered for other threads. */
  isOfThread?: true
}

const cacheKey = 'prompt_cache_key'
const digestOf = /* @__PURE__ */ memo((value: object) => digest(JSON.stringify(value)))

/** What a runner remembers a refused setting by. Models refuse settings in combination, so it holds all of them. */
export function keyOf({ name }: Setting, { params, tools, providerTools }: RunnerContext): string {
  const { body = {}, outputSchema = {}, ...plain } = params
  // These differ from one user to the next, and would have each learn the same.
  const related = Object.entries(body).filter(([field]) => !/^(user|metadata|\w+_(identifier|key|id))$/.test(field))
  return name + digest(JSON.stringify([plain, related, providerTools, digestOf(outputSchema), digestOf(tools)]))
}

function withParams(context: RunnerContext, params: ModelParams): RunnerContext {
  return { ...context, params: { ...context.params, ...params } }
}

/** `undefined` in a `body` removes a field that a runner adds by default. */
function withoutField(context: RunnerContext, field: string): RunnerContext | false {
  const { body = {} } = context.params
  return (
    (!(field in body) || body[field] !== undefined) && withParams(context, { body: { ...body, [field]: undefined } })
  )
}

/** Takes a keyword out of the tools' definitions. */
function inTools(name: string, type: string, refusal: RegExp): Setting {
  const edit = memo((tool: ToolDefinition): ToolDefinition => {
    const bare = JSON.stringify(tool, (key, value) =>
      key === name && typeof value === type && value ? undefined : value,
    )
    return bare === JSON.stringify(tool) ? tool : JSON.parse(bare)
  })
  const isUsed = ({ tools }: RunnerContext): boolean => tools.some((tool) => edit(tool) !== tool)
  return { name, refusal, weaken: (context) => isUsed(context) && { ...context, tools: context.tools.map(edit) } }
}

/** The outer levels give way to the nearest that every reasoning model has, and those to the model's default. */
function withNearerEffort(context: RunnerContext): RunnerContext | undefined {
  const { reasoningEffort: effort } = context.params
  const nearer = /none|minimal/.test(`${effort}`) ? 'low' : /xhigh|max/.test(`${effort}`) ? 'high' : undefined
  return effort && withParams(context, { reasoningEffort: nearer })
}

function withFreeChoice(context: RunnerContext): RunnerContext | false {
  const { toolChoice } = context.params
  return (toolChoice === 'required' || typeof toolChoice === 'object') && withParams(context, { toolChoice: 'auto' })
}

const asUser = /* @__PURE__ */ memo((item: Item) => ({ ...item, role: 'user' }) as Item)

/** Many chat templates want the user first and last, a system message only before that, and an answer after each result. */
function withStrictRoles(context: RunnerContext): RunnerContext | false {
  const { system, history } = splitSystem(context)
  const items = history.flatMap((item, at): Item[] => {
    if (item.type !== 'message' || isFromModel(item)) return [item]
    const said = item.role === 'system' ? asUser(item) : item
    return history[at - 1]?.type === 'tool_result'
      ? [{ type: 'message', role: 'assistant', content: 'Noted.' }, said]
      : [said]
  })
  if (!items[0] || isFromModel(items[0])) items.unshift({ type: 'message', role: 'user', content: 'Begin.' })
  if (isFromModel(items.at(-1)!)) items.push({ type: 'message', role: 'user', content: 'Continue.' })
  return items.some((item, at) => item !== history[at]) && { ...context, instructions: system.join('\n\n'), items }
}

/** The provider's own way to load tools in mid-conversation. */
export const deferredTools: Setting = {
  name: 'deferTools',
  refusal: /defer_loading|tool_reference|additional_tools/,
  weaken: (context) => context.deferTools && { ...context, deferTools: undefined },
  isOfThread: true,
}

/** Thinking within a budget cannot go on in a tool loop that has none. It is not in `settings`, so lasts one request. */
export const thinking: Setting = {
  name: 'thinking',
  refusal: /thinking/,
  weaken: (context) =>
    context.items.at(-1)?.type === 'tool_result' &&
    withoutField(withParams(context, { reasoningEffort: undefined }), 'thinking'),
  isOfThread: true,
}

/** The settings that a refusal can name, in the order in which they are suspected. */
export const settings: Setting[] = [
  { name: cacheKey, refusal: /prompt_cache_key/, weaken: (context) => withoutField(context, cacheKey) },
  { name: 'include', refusal: /(^|['"`]|: )include\b/, weaken: (context) => withoutField(context, 'include') },
  {
    name: 'temperature',
    refusal: /temperature/i,
    weaken: (context) => context.params.temperature !== undefined && withParams(context, { temperature: undefined }),
  },
  ...['top_p', 'top_k'].map((name): Setting => ({
    name,
    refusal: new RegExp(name),
    weaken: (context) => withoutField(context, name),
  })),
  {
    name: 'toolChoice',
    refusal: /tool.?choice|forc\w+ (a )?(tool|function)|calling.(config|mode)/i,
    weaken: withFreeChoice,
  },
  { name: 'reasoningEffort', refusal: /effort|reasoning|thinking|budget.tokens/i, weaken: withNearerEffort },
  inTools('pattern', 'string', /regex|regular expression|pattern/i),
  inTools('strict', 'boolean', /\bstrict|compil|grammar|schemas? (contains|is) too|tools\W+\d|schema for function/i),
  {
    name: 'outputSchema',
    refusal: /schema|compil|grammar|(response|output|text|config).?(format|mime)|json.(mode|object)|structured.output/i,
    weaken: (context) => context.params.outputSchema && withSchemaInPrompt(context),
  },
  {
    name: 'roles',
    refusal: /alternat|system message|\broles?\b|user (query|message)|prefill/i,
    weaken: withStrictRoles,
    isOfThread: true,
  },
  deferredTools,
]
