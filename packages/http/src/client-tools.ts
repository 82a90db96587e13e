import {
  rawTool,
  user,
  withPlugins,
  type Agent,
  type AgentPlugin,
  type Item,
  type JsonSchema,
  type MessageItem,
  type StepProgress,
  type Tool,
} from 'pawl'
import * as v from 'valibot'
import { checkSent, malformed } from './failures.ts'
import { screened, screenedValue, type Blocked } from './screening.ts'
import { attachedSchema, isUserMessage } from './user-message.ts'
import type { Visit } from './visit.ts'

// OpenAI takes no more tools than this in one request.
const maxTools = 128

const toolSchema = v.object({
  name: v.string(),
  description: v.nullish(v.string(), ''),
  parameters: v.nullish(attachedSchema, { type: 'object', properties: {} }),
})

const declarationsSchema = v.object({
  tools: v.nullish(
    v.pipe(v.array(v.unknown()), v.maxLength(maxTools, `must have at most ${maxTools} tools`), v.array(toolSchema)),
    [],
  ),
  context: v.nullish(v.array(v.object({ description: v.string(), value: v.string() })), []),
})

/** The agent for one request, with the `tools` and the `context` that its body declares. They are only for its sender's turns. */
export function withClientTools(body: unknown, visit: Visit, sender: string | undefined): Agent {
  const { agent } = visit
  const isOthers = (caller: string | undefined): boolean => caller !== undefined && caller !== sender
  const { tools: declarations, context } = checkSent('The body', declarationsSchema, body)
  // An agent's own tool may be hidden in some step, and its name is still not free.
  const ownNames = new Set(agent.tools.map(({ name }) => name))
  const byName = new Map(declarations.map((declared) => [declared.name, declared]))
  const declared = [...byName.values()].filter(({ name }) => !ownNames.has(name))
  const declaredTools = declared.map(toClientTool)
  const pageText = context.map(({ description, value }) => `${description}:\n${value}`).join('\n\n')

  async function screenTools({ caller, context, warn, history }: StepProgress): Promise<Tool[]> {
    if (declared.length === 0) return []
    const checked = await screenedValue(declared, visit, { caller, context }, history)
    if ('blocked' in checked) {
      warn({ code: 'client_context_left_out', message: "A guard blocked the client's tools, so none was offered." })
      return []
    }
    const isSame = JSON.stringify(checked.value) === JSON.stringify(declared)
    return isSame ? declaredTools : checked.value.map(toClientTool)
  }

  let checkedTools: Promise<Tool[]> | undefined
  const plugin: AgentPlugin = {
    name: 'client-tools',
    async dynamicParams(step) {
      const { tools, caller } = step
      if (isOthers(caller)) return {}
      const isFree = ({ name }: Tool): boolean => !tools.some((offered) => offered.name === name)
      return { tools: [...tools, ...(await (checkedTools ??= screenTools(step))).filter(isFree)] }
    },
  }
  let checkedPage: Promise<MessageItem | Blocked> | undefined
  if (pageText) {
    plugin.wrapRunner = async (request, next, { caller, context, warn }) => {
      if (isOthers(caller)) return next(request)
      const page = await (checkedPage ??= screened(user(`What my page shows now:\n\n${pageText}`), visit, {
        caller,
        context,
      }))
      if ('content' in page) return next({ ...request, items: withPage(request.items, page.content) })
      warn({
        code: 'client_context_left_out',
        message: "A guard blocked the client's context, so the model was not shown it.",
      })
      return next(request)
    }
  }
  return withPlugins(agent, [plugin])
}

function toClientTool({ name, description, parameters }: v.InferOutput<typeof toolSchema>): Tool {
  try {
    return rawTool({ name, description, parameters: parameters as JsonSchema, client: true })
  } catch (error) {
    throw malformed(`A tool that the client declares cannot be used. ${(error as Error).message}`)
  }
}

/** The client wrote it, so it has the user's authority and no more. It goes late, where it spoils the least of a cache. */
function withPage(items: readonly Item[], content: MessageItem['content']): Item[] {
  const lastMessage = items.findLastIndex(isUserMessage)
  return items.toSpliced(Math.max(lastMessage, 0), 0, { type: 'message', role: 'user', content })
}
