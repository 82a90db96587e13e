import * as v from 'valibot'
import { toolErrorCodes, type Item, type Part, type ToolResultItem } from './items.ts'
import type { Json } from './json.ts'
import { once } from './once.ts'
import { byType } from './options.ts'

const providerSchema = once(() => {
  const data = v.optional(v.unknown(), null) as v.GenericSchema<unknown, Json>
  return v.optional(v.object({ source: v.string(), data }))
})

/** Checks a list of parts. */
export const partsSchema = once((): v.GenericSchema<unknown, Part[]> => {
  const text = v.object({ type: v.literal('text'), text: v.string() })
  const media = v.object({
    type: v.picklist(['image', 'file']),
    url: v.string(),
    mediaType: v.optional(v.string()),
    filename: v.optional(v.string()),
  })
  return v.array(byType({ text, image: media, file: media }))
})

const sourcesSchema = once(() => v.optional(v.array(v.object({ url: v.string(), title: v.optional(v.string()) }))))

/** Checks a tool result. */
export const toolResultSchema = once((): v.GenericSchema<unknown, ToolResultItem> => {
  const common = {
    type: v.literal('tool_result'),
    toolCallId: v.string(),
    toolName: v.string(),
    durationMs: v.optional(v.number(), 0),
    amendedInput: v.optional(v.unknown()),
    sources: sourcesSchema(),
    provider: providerSchema(),
  }
  const succeeded = v.object({ ...common, ok: v.literal(true), output: v.optional(v.unknown(), null) })
  const failed = v.object({
    ...common,
    ok: v.literal(false, 'must be true or false'),
    error: v.string(),
    code: v.optional(v.picklist(toolErrorCodes), 'failed'),
  })
  return v.lazy((item) => (Object(item).ok === true ? succeeded : failed))
})

/** Checks an item that comes from a caller, a runner or a store. */
export const itemSchema = once((): v.GenericSchema<unknown, Item> => {
  const text = v.string()
  const provider = providerSchema()
  const plainContent = v.string('must be a string or a list of parts')
  return byType({
    message: v.object({
      type: v.literal('message'),
      role: v.picklist(['user', 'assistant', 'system']),
      content: v.lazy((content) => (Array.isArray(content) ? partsSchema() : plainContent)),
      sources: sourcesSchema(),
      provider,
    }),
    tool_call: v.object({ type: v.literal('tool_call'), id: text, name: text, arguments: text, provider }),
    reasoning: v.object({ type: v.literal('reasoning'), text, provider }),
    opaque: v.object({ type: v.literal('opaque'), provider }),
    tool_result: toolResultSchema(),
  })
})
