import * as v from 'valibot'
import { toolErrorCodes, type Item, type Part, type ToolResultItem } from './items.ts'
import type { Json } from './json.ts'

const text = v.string()
const optionalText = v.optional(text)
const provider = v.optional(
  v.object({ source: text, data: v.optional(v.unknown(), null) as v.GenericSchema<unknown, Json> }),
)

/** Checks a list of parts. */
export const partsSchema: v.GenericSchema<unknown, Part[]> = v.array(
  v.variant('type', [
    v.object({ type: v.literal('text'), text }),
    v.object({ type: v.picklist(['image', 'file']), url: text, mediaType: optionalText, filename: optionalText }),
  ]),
)

const result = {
  type: v.literal('tool_result'),
  toolCallId: text,
  toolName: text,
  durationMs: v.optional(v.number(), 0),
  provider,
}

/** Checks a tool result. */
export const toolResultSchema = v.variant('ok', [
  v.object({ ...result, ok: v.literal(true), output: v.optional(v.unknown(), null) }),
  v.object({ ...result, ok: v.literal(false), error: text, code: v.optional(v.picklist(toolErrorCodes), 'failed') }),
]) satisfies v.GenericSchema<unknown, ToolResultItem>

/** Checks an item that comes from a caller, a runner or a store. */
export const itemSchema: v.GenericSchema<unknown, Item> = v.variant('type', [
  v.object({
    type: v.literal('message'),
    role: v.picklist(['user', 'assistant', 'system']),
    content: v.union([text, partsSchema]),
    provider,
  }),
  v.object({ type: v.literal('tool_call'), id: text, name: text, arguments: text, provider }),
  v.object({ type: v.literal('reasoning'), text, provider }),
  v.object({ type: v.literal('opaque'), provider }),
  toolResultSchema,
])
