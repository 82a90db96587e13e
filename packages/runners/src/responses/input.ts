import type { Item, Part } from 'pawl'
import { replayedCall } from '../wire/calls.ts'
import { wireId } from '../wire/digest.ts'
import { historyWriter, type HistoryWriter } from '../wire/history.ts'
import { isBlank, isFromModel, ownData, partsOf, resultParts, resultText, textOf } from '../wire/items.ts'
import type { Payload } from '../wire/json.ts'
import { mediaNote, openAiPart, readMedia, type Media, type OpenAiPart } from '../wire/media.ts'
import { outputItem } from './provider-calls.ts'

const callId = /^.{1,64}$/

/** Word, PowerPoint and Excel files, and their like. */
const officeTypes =
  /^application\/(msword|rtf|vnd\.(ms-(excel|powerpoint)|openxmlformats-officedocument|oasis\.opendocument\.text))/

/** An image or a file as the API takes it, if it does. */
export function mediaPart(part: Media): Payload | undefined {
  const sorted = openAiPart(part) ?? officeFile(part)
  if (!sorted || 'text' in sorted) return sorted && { type: 'input_text', text: sorted.text }
  if ('image' in sorted) return { type: 'input_image', image_url: sorted.image, detail: 'auto' }
  if (!sorted.file.startsWith('data:')) return { type: 'input_file', file_url: sorted.file }
  return { type: 'input_file', filename: sorted.filename, file_data: sorted.file }
}

/** The API also fetches a text file. It tells an inline file's format by its name. */
function officeFile(part: Media): OpenAiPart | undefined {
  const { mediaType = '', base64 } = readMedia(part)
  if (base64 === undefined)
    return officeTypes.test(mediaType) || /^text\/|json$/.test(mediaType) ? { file: part.url, filename: '' } : undefined
  const endings = {
    docx: /wordprocessingml/,
    xlsx: /spreadsheetml/,
    pptx: /presentationml/,
    doc: /msword/,
    xls: /excel/,
    ppt: /powerpoint/,
    rtf: /rtf/,
    odt: /opendocument/,
  }
  const ending = officeTypes.test(mediaType) && Object.entries(endings).find(([, type]) => type.test(mediaType))?.[0]
  return ending
    ? { file: `data:${mediaType};base64,${base64}`, filename: part.filename ?? `file.${ending}` }
    : undefined
}

function wirePart(part: Part): Payload {
  if (part.type === 'text') return { type: 'input_text', text: part.text }
  return mediaPart(part) ?? { type: 'input_text', text: mediaNote(part) }
}

/** Whether a hosted item waits for an answer that only the client could give, which makes replaying it a 400. */
function isUnanswered(hosted: Payload, others: Payload[]): boolean {
  if (hosted.type === 'mcp_approval_request') return true
  if (!hosted.call_id || !`${hosted.type}`.endsWith('_call')) return false
  return !others.some((other) => other !== hosted && other.call_id === hosted.call_id)
}

/** The items of a run that can be sent. Reasoning needs its encrypted content and the item that followed it. */
function replayable(run: Item[], source: string): Item[] {
  const hosted = run.flatMap((item) => (item.type === 'opaque' && ownData(item, source).item) || [])
  const kept: Item[] = []
  for (const item of run.toReversed()) {
    const data = ownData(item, source)
    const next = ownData(kept.at(-1), source)
    const isFollowed = kept.length > 0 && data.next === ((next.item ?? next).id ?? '')
    if (item.type === 'reasoning' && !(data.item && isFollowed)) continue
    if (item.type === 'opaque' && (!data.item || isUnanswered(data.item, hosted))) continue
    if (item.type === 'message' && !data.id && !data.item && !textOf(item.content)) continue
    kept.push(item)
  }
  return kept.reverse()
}

function outputItems(run: Item[], source: string): Payload[] {
  const items = replayable(run, source)
  const sent = new Set(items.map((item) => ownData(item, source).item?.id))
  return items.map((item) => {
    const data = ownData(item, source)
    // An id ties an item to the reasoning before it, so the two are sent together or not at all.
    const id: string | undefined = !data.after || sent.has(data.after) ? data.id : undefined
    if (item.type === 'tool_call' && data.call) return { ...data.call, id, call_id: wireId(item.id, callId) }
    if (item.type === 'tool_call') {
      return {
        type: 'function_call',
        id: id?.startsWith('fc') ? id : undefined,
        call_id: wireId(item.id, callId),
        ...replayedCall(item, source),
        namespace: data.namespace,
        caller: data.caller,
      }
    }
    if (item.type !== 'message') return data.item
    const image = data.item && partsOf(item)?.find((part) => part.type === 'image')
    if (image) return { ...data.item, result: readMedia(image).base64 }
    const text = data.written ?? textOf(item.content)
    const message = { type: 'message', role: 'assistant', phase: data.phase, content: text }
    if (!id) return message
    const part = { type: 'output_text', text, annotations: data.annotations ?? [], logprobs: [] }
    return { ...message, id, status: 'completed', content: [part] }
  })
}

function inputItems(run: Item[], previous: Item[], source: string): Payload[] {
  const calls = new Map(previous.flatMap((item) => (item.type === 'tool_call' ? [[item.id, item]] : [])))
  return run.flatMap((item): Payload | [] => {
    if (item.type === 'message') {
      const { role, content } = item
      if (isBlank(content)) return []
      const hasParts = typeof content !== 'string'
      return { type: 'message', role, content: hasParts ? content.map(wirePart) : textOf(content) }
    }
    if (item.type !== 'tool_result') return []
    const { call, caller } = ownData(calls.get(item.toolCallId), source)
    if (call) return outputItem(call, item, wireId(item.toolCallId, callId))
    return {
      type: 'function_call_output',
      call_id: wireId(item.toolCallId, callId),
      output: resultParts(item)?.map(wirePart) ?? resultText(item),
      caller,
    }
  })
}

/** The JSON texts of the deferred tools that a call's result loads. */
export type LoadedTools = (toolCallId: string) => string[]

function toolsLoadedBy(run: Item[], loaded: LoadedTools | undefined): Payload[] {
  const texts = loaded ? run.flatMap((item) => (item.type === 'tool_result' ? loaded(item.toolCallId) : [])) : []
  const tools = [...new Set(texts)].map((text) => JSON.parse(text))
  return tools.length > 0 ? [{ type: 'additional_tools', role: 'developer', tools }] : []
}

/** Writes a history as the JSON texts of Responses input items. */
export function inputWriter(source: string): HistoryWriter<LoadedTools | undefined> {
  return historyWriter((run, previous, loaded) => {
    if (isFromModel(run[0]!)) return outputItems(run, source)
    // The tools go straight after the results, so that a later message does not move them and spoil the cache.
    const results = run.filter((item) => item.type === 'tool_result')
    const messages = run.filter((item) => item.type !== 'tool_result')
    return [
      ...inputItems(results, previous, source),
      ...toolsLoadedBy(results, loaded),
      ...inputItems(messages, [], source),
    ]
  })
}
