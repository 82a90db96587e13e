import type { MessageItem } from 'pawl'
import { type AnyEntry, type Ledger, type StoredCall, type StoredRequest, type StoredTurn } from './ledger.ts'
import type { Process } from './world.ts'

/** Notes an entry that the store has taken. It refuses nothing: judging is for the observers. */
export function enter(ledger: Ledger, process: Process, entry: AnyEntry): void {
  const takesMessage = entry.type === 'turn' && !entry.background
  if (takesMessage || ['step', 'ask', 'decision', 'result'].includes(entry.type)) {
    ledger.progress++
    // The run that begins a turn may be the first that gets it no further.
    ledger.idleLeases = Number(takesMessage)
  }
  enterLease(ledger, process, entry)
  enterTurn(ledger, process, entry)
  enterInput(ledger, process, entry)
  enterCall(ledger, process, entry)
  ledger.entries.push(entry)
}

function enterLease(ledger: Ledger, process: Process, { type, until, error, at }: AnyEntry): void {
  const turn = ledger.lastTurn?.ended ? undefined : ledger.lastTurn
  if (type === 'lease' && ledger.lease?.holder !== process) {
    ledger.idleLeases++
    process.tookOver = !!ledger.lease
    process.foundHalted = turn?.haltedAt !== undefined && !isDecidedSince(ledger, turn.haltedAt)
    if (turn) turn.haltedAt = undefined
  }
  if (type === 'lease') ledger.lease = { holder: (ledger.lastHolder = process), until }
  if (turn?.cancel && ledger.lease?.holder === process) turn.cancel = 'seen'
  if (type === 'release') ledger.lease = undefined
  if (type === 'release' && turn && error && !error.retryable) {
    turn.haltedAt = at
    turn.haltedBy = [...(turn.haltedBy ?? []), error.code]
  }
}

function isDecidedSince({ requests }: Ledger, time: number): boolean {
  return [...requests.values()].some(({ sent }) => sent && sent.at >= time)
}

function enterTurn(ledger: Ledger, process: Process, entry: AnyEntry): void {
  const { turns, messages } = ledger
  const { type, turnId, input, rewind } = entry
  if (type === 'end') ledger.lastTurn!.ended = true
  if (type === 'turn' && rewind) {
    const all = [...turns.values()]
    for (const turn of all.slice(all.indexOf(messages.get(rewind)?.turn ?? turns.get(rewind)!))) turn.rewound = true
  }
  if (type === 'turn') {
    // Only for a turn that answers no message is the core's word taken. What moves in it is checked against that.
    const author = ledger.messages.get(turnId)?.sender ?? process
    const { caller } = entry.background ? entry : author.delivery
    turns.set(
      turnId,
      (ledger.lastTurn = {
        id: turnId,
        caller,
        agent: entry.agent,
        regenerates: entry.regenerate,
        recorded: entry.recorded,
        steps: 0,
      }),
    )
  }
  if ((type === 'turn' || type === 'join') && !entry.background) {
    messages.set(turnId, {
      sender: process,
      text: undefined,
      ...messages.get(turnId),
      ...(input.length > 0 ? { text: input.at(-1).content } : { isDropped: !entry.regenerate }),
      turn: ledger.lastTurn,
    })
    for (const { content } of input) ledger.texts.add(content)
    // Going back to a message that joined a turn hides that whole turn, so its earlier messages are given again.
    const repeated = input.slice(0, -1).map(({ content }: MessageItem) => content)
    for (const each of messages.values()) if (repeated.includes(each.text)) each.repeatedIn = ledger.lastTurn
  }
}

function enterInput(ledger: Ledger, process: Process, entry: AnyEntry): void {
  const { type, id, turnId, message, decision, at } = entry
  const request = ledger.requests.get(decision?.id)
  // The holder may have read a sent decision just before it was withdrawn, and it is still its sender's.
  const isOwn = process.delivery.decisions?.some((own) => own.id === decision?.id && own.type === decision?.type)
  const isSenders = type === 'decision' && (request?.sent || !isOwn)
  if (request && !request.decision)
    Object.assign(request, { decision, decidedBy: isSenders ? request.decidedBy : process })
  if (request && type === 'decision') request.decidedIn = ledger.lastTurn
  if (request) request.sent = type === 'input' ? { inputId: id, at } : undefined
  if (type === 'input' && entry.cancel) {
    const turn = ledger.turns.get(turnId)!
    turn.cancel ??= 'sent'
    turn.cancelledAt ??= Date.now()
  }
  if (type === 'input' && message) {
    ledger.messages.set(turnId, {
      text: message.items.at(-1)?.content,
      sender: process,
      inputId: id,
      sentAt: ledger.entries.length,
      steers: entry.steers,
    })
  }
  if (type !== 'withdraw') return
  for (const [key, { inputId, turn }] of ledger.messages) if (inputId === id && !turn) ledger.messages.delete(key)
  for (const each of ledger.requests.values()) {
    if (each.sent?.inputId === id) Object.assign(each, { decision: undefined, sent: undefined })
  }
}

function enterCall(ledger: Ledger, process: Process, entry: AnyEntry): void {
  if (entry.type === 'step') enterStep(ledger, entry)
  if (entry.type === 'call') enterInnerCall(ledger, entry)
  const call = ledger.calls.get(entry.callId ?? entry.item?.toolCallId)
  if (!call) return
  if (entry.type === 'start') call.starters.push(process)
  if (entry.type === 'unstart') call.starters.pop()
  if (entry.type === 'result') Object.assign(call, { result: entry.item, settledAt: ledger.entries.length })
  if (entry.type === 'child') call.hasChild = true

  if (entry.type === 'background') call.background = true
  if (entry.type === 'deliver') {
    call.deliveredIn.push(ledger.lastTurn!)
    call.deliveredAt = ledger.entries.length
  }
  if (entry.type === 'ask') {
    const request: StoredRequest = { kind: entry.kind, call, input: entry.input, expiresAt: entry.expiresAt }
    ledger.requests.set(entry.id, (call[request.kind] = request))
  }
}

function enterStep(ledger: Ledger, { items, parent: parentId, finishReason, agent }: AnyEntry): void {
  const parent = ledger.calls.get(parentId)
  const turn: StoredTurn = parent?.turn ?? ledger.lastTurn!
  if (!parent) turn.steps++
  const siblings: StoredCall[] = []
  for (const item of items) {
    if (item.type === 'message') ledger.responses.add(item.content)
    if (item.type !== 'tool_call') continue
    const { id, name } = item
    const { ref } = JSON.parse(item.arguments)
    const cutShort = finishReason === 'length'
    const call = { id, name, ref, turn, agent, parent, siblings, cutShort, starters: [], deliveredIn: [] }
    siblings.push(call)
    ledger.calls.set(id, call)
  }
}

function enterInnerCall({ calls }: Ledger, { parent: parentId, id, name, arguments: json, wakeAt }: AnyEntry): void {
  const parent = calls.get(parentId)!
  const { turn, agent } = parent
  const siblings = [...calls.values()].find((other) => other.parent === parent)?.siblings ?? []
  const { ref } = JSON.parse(json)
  const call = { id, name, ref, turn, agent, parent, siblings, wakeAt, cutShort: false, starters: [], deliveredIn: [] }
  siblings.push(call)
  calls.set(id, call)
}
