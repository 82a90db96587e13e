import type { HostedCall, Item } from 'pawl'
import type { CallTracker, OpenCall } from '../wire/calls.ts'
import { fileMessage } from '../wire/hosted.ts'
import { cite, keep, ownData } from '../wire/items.ts'
import { asList, asText, type Payload } from '../wire/json.ts'
import { paragraphBreak } from '../wire/paragraphs.ts'

/** One output item as it arrives. */
export interface Slot {
  item: Payload
  /** The text or reasoning that has been emitted. */
  streamed: string
  /** Which summary or part of a reasoning item the last delta belonged to. */
  part?: string
  call?: OpenCall
  hosted?: HostedCall | undefined
}

/** The text of a finished message or reasoning item. */
export function itemText({ type, summary, content }: Payload): string {
  const texts = [...asList(summary), ...asList(content)].map((part) => asText(part.text ?? part.refusal))
  return texts.filter(Boolean).join(type === 'reasoning' ? paragraphBreak : '') + asText(content)
}

/** Converts a response's output items, keeping what a later request needs to replay them. */
export function toItems(slots: Slot[], tracker: CallTracker, source: string): Item[] {
  let after: string | undefined
  return slots.flatMap(({ item: wire, streamed, call, hosted }, at) => {
    const id = asText(wire.id) || undefined
    let item: Item = { type: 'opaque', ...(hosted && { hosted }) }
    let data: Payload = { item: wire }
    if (wire.type === 'image_generation_call' && asText(wire.result)) {
      const mediaType = `image/${asText(wire.output_format) || 'png'}`
      const image = fileMessage(`data:${mediaType};base64,${wire.result}`, mediaType)
      // The API does not take back the settings that it reports beside the image.
      keep(image, source, { item: { type: wire.type, id, status: wire.status } })
      return [item, image]
    }
    if (call && wire.type !== 'function_call') {
      // A custom tool's call has no status on its way back.
      const { created_by, status, ...rest } = wire
      const replay = wire.type === 'custom_tool_call' ? rest : { ...rest, status }
      item = tracker.item(call)
      data = { id, after, call: replay }
    } else if (call) {
      item = tracker.item(call)
      data = { id, after, namespace: wire.namespace ?? undefined, caller: wire.caller ?? undefined }
    } else if (wire.type === 'message') {
      const annotations = asList(wire.content).flatMap((part) => asList(part.annotations))
      item = { type: 'message', role: 'assistant', content: itemText(wire) || streamed }
      cite(
        [item],
        annotations.map((note) => ({ ...note, fileId: note.filename || note.type ? note.file_id : undefined })),
      )
      data = { id, after, phase: wire.phase ?? undefined, annotations: annotations[0] && annotations }
    } else if (wire.type === 'reasoning') {
      const { status, content, ...rest } = wire
      const replay = { ...rest, summary: asList(wire.summary), ...(content?.length > 0 && { content }) }
      item = { type: 'reasoning', text: itemText(wire) || streamed }
      data = wire.encrypted_content ? { item: replay, next: slots[at + 1] && asText(slots[at + 1]!.item.id) } : {}
      after = id
    }
    keep(item, source, data)
    return item
  })
}

/** `items` with any commentary after the final answer made opaque, as a typed output is read from the last message. */
export function endingWithAnswer(items: Item[], source: string): Item[] {
  let answered = false
  return items.map((item) => {
    const { phase } = ownData(item, source)
    answered ||= phase === 'final_answer'
    if (!answered || item.type !== 'message' || phase !== 'commentary') return item
    const aside: Item = { type: 'opaque' }
    keep(aside, source, { item: { type: 'message', role: 'assistant', phase, content: item.content } })
    return aside
  })
}
