import type { DeferredRequest, Item } from 'pawl'
import { replayedCall } from '../wire/calls.ts'
import { digest } from '../wire/digest.ts'
import { isFromModel, ownData } from '../wire/items.ts'
import { wireJson } from '../wire/json.ts'
import { blocksOf, referenceBlock } from './blocks.ts'

/** An item as it is sent. */
export interface Piece {
  item: Item
  role: 'user' | 'assistant'
  /** The JSON texts of its blocks, joined with commas. */
  text: string
  digest?: string
}

/** A piece's digest, which only a thread with thinking in it ever needs. */
export function digestOf(piece: Piece): string {
  return (piece.digest ??= digest(piece.role + piece.text))
}

/** Converts an item for `source`. */
export function pieceOf(item: Item, source: string, maxImageSize: number = 0): Piece {
  const blocks = blocksOf(item, source, maxImageSize)
  let text = wireJson(blocks).slice(1, -1)
  // Parsing would round a long integer, so such arguments go in as they were written.
  if (item.type === 'tool_call' && /\d{16}/.test(item.arguments)) {
    text = `${wireJson({ ...blocks[0], input: undefined }).slice(0, -1)},"input":${replayedCall(item, source).arguments.toWellFormed()}}`
  }
  return { item, role: isFromModel(item) ? 'assistant' : 'user', text }
}

/** `pieces`, in which the result of each call of a toolset's member names the toolset, as its call does. */
export function withToolsets(pieces: Piece[], source: string): Piece[] {
  const toolsets = new Map<string, string>()
  return pieces.map((piece) => {
    const { item, role, text } = piece
    if (item.type === 'tool_call') toolsets.set(item.id, ownData(item, source).fields?.toolset_name)
    const toolset = item.type === 'tool_result' && toolsets.get(item.toolCallId)
    return toolset ? { item, role, text: `{"toolset_name":${wireJson(toolset)},${text.slice(1)}` } : piece
  })
}

/** The piece for a result that loads deferred tools, or `undefined` for any other item. */
export function loadingPiece(item: Item, loads: DeferredRequest['loads']): Piece | undefined {
  if (item.type !== 'tool_result') return undefined
  const tools = loads.get(item.toolCallId)
  return tools?.length ? { item, role: 'user', text: wireJson(referenceBlock(item, tools)) } : undefined
}

/** The pieces that the API takes: none that is empty, no hosted call that was abandoned, no thinking that led nowhere. */
export function sendable(pieces: Piece[], source: string): Piece[] {
  const kept: Piece[] = []
  const answered = new Set<unknown>()
  let userSpoke = false
  for (const piece of pieces.toReversed()) {
    const { item, text } = piece
    if (!text || (item.type === 'reasoning' && kept.at(-1)?.role !== 'assistant')) continue
    if (item.type === 'opaque') {
      const { type, id, tool_use_id: resultOf } = ownData(item, source).block
      if (resultOf) answered.add(resultOf)
      // Its result may come in a later response, but not once the user has spoken again.
      if (userSpoke && `${type}`.endsWith('_tool_use') && !answered.has(id)) continue
    }
    userSpoke ||= item.type === 'message' && piece.role === 'user'
    kept.push(piece)
  }
  return kept.reverse()
}

/** The JSON texts of the messages that hold `pieces`. Neighbours with one role share a message. */
export function messageTexts(pieces: Piece[]): string[] {
  const messages: string[] = []
  let blocks = ''
  pieces.forEach(({ role, text }, at) => {
    blocks += blocks ? `,${text}` : text
    if (pieces[at + 1]?.role === role) return
    messages.push(`{"role":"${role}","content":[${blocks}]}`)
    blocks = ''
  })
  return messages
}
