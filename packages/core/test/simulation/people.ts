import { answer, approve, deny, type Decision, type PendingRequest } from 'pawl'
import type { Delivery, Message } from './deliver.ts'
import { guardWords, oversized, poison, type Fault } from './faults.ts'
import { openRequests } from './ledger.ts'
import type { Release } from './release.ts'
import { strikes, type World } from './world.ts'

/** What the app and its users know. */
export interface Client {
  release: Release
  sent: Delivery[]
  /** The requests that the last reply showed. They may be out of date. */
  pending: PendingRequest[]
  /** The messages on the page to which no answer has come. */
  unanswered: Message[]
}

/** What somebody does next. */
export function nextDelivery(world: World, client: Client): Delivery {
  const delivery = chooseDelivery(world, client)
  // One that comes a second time has its caller already.
  if (!client.sent.includes(delivery)) delivery.caller ??= chooseCaller(world, delivery)
  const text = delivery.message?.text
  if (text) world.authors.set(text, delivery)
  return delivery
}

function chooseDelivery(world: World, client: Client): Delivery {
  if (client.sent.length === 0) return byPage(world, client, newMessage(world, client))
  return mistake(world, client) ?? (world.talks ? byPage(world, client, talk(world, client)) : takeTurns(world, client))
}

/** Ann writes most, and the page is hers. Bob shares her thread, and Max is the manager. */
function chooseCaller(
  { random, contexts, talks, interjects }: World,
  { decisions, page, isWorker }: Delivery,
): string | undefined {
  if (contexts === 'plain, without callers' || isWorker) return undefined
  if (decisions && !page?.lacksRight && random.chance(contexts === 'plain' ? 0.3 : 0.8)) return 'max'
  return page || !talks || (interjects && random.chance(0.7))
    ? 'ann'
    : random.pick(['ann', 'ann', 'ann', 'bob', 'bob', undefined])
}

/** Where there is a page, it carries what its protocol has a form for, unless that is only sent. */
function byPage({ page, ledger }: World, client: Client, delivery: Delivery): Delivery {
  const { message, decisions, cancel, isSent } = delivery
  const isVerdict = decisions?.every(({ id }) => ledger.requests.get(id)?.kind === 'approval')
  if (!page || isSent || !(isVerdict || cancel || (message?.text && !message.rewind && !message.isRecord)))
    return delivery
  const { unanswered } = client
  if (message) client.unanswered = [...unanswered, message]
  return { ...delivery, page: { unanswered: message ? unanswered : [] } }
}

function mistake(world: World, client: Client): Delivery | undefined {
  const { random, ledger } = world
  const { sent, pending } = client
  const decided = sent.flatMap(({ decisions = [] }) => decisions)
  const queued = [...ledger.requests.values()].find((request) => request.sent && request.kind === 'approval')
  if (world.page && queued && strikes(world, 'decision is repeated without the right')) {
    return { decisions: [queued.decision!], page: { unanswered: [], lacksRight: true } }
  }
  if (strikes(world, 'late delivery')) return random.pick(sent)
  if (strikes(world, 'forged decision')) return { decisions: [approve(pending[0]?.toolCallId ?? 'id1')] }
  if (strikes(world, 'turn id is reused')) return newMessage(world, client, 'turn0')
  if (decided.length === 0 || !strikes(world, 'contrary decision')) return undefined
  const { type, id } = random.pick(decided)
  return { decisions: [type === 'deny' && ledger.requests.get(id)?.kind === 'approval' ? approve(id) : deny(id)] }
}

/** One person, who mostly sees a turn through before writing again. */
function takeTurns(world: World, client: Client): Delivery {
  const { random, ledger } = world
  const { sent, pending } = client
  if (ledger.lastTurn?.ended) return newMessage(world, client)
  if (ledger.lastTurn && strikes(world, 'message in an unfinished turn')) {
    // The click that was on its way.
    if (pending[0]) sent.push({ decisions: [decide(world, pending[0])] })
    return newMessage(world, client)
  }
  if (pending.length === 0) return random.chance(0.7) ? {} : sent.findLast((delivery) => delivery.message)!
  const chosen = random.chance(0.4) ? pending.toReversed() : [random.pick(pending)]
  return { decisions: chosen.map((request) => decide(world, request)) }
}

/** A customer and a manager, who act whatever the agent is doing. */
function talk(world: World, client: Client): Delivery {
  const { random, ledger } = world
  const route = (...ways: Delivery[]) =>
    random.pick([{}, { isSent: true }, { whileBusy: 'refuse' }, ...ways] as Delivery[])
  if (ledger.lease && random.chance(0.12)) return { watches: true }
  const requests = openRequests(ledger)
  if (requests.length > 0 && random.chance(0.45)) {
    const [id, request] = random.pick(requests)
    return { decisions: [decide(world, { id, ...request })], ...route() }
  }
  const { lastTurn } = ledger
  if (lastTurn && !lastTurn.ended && random.chance(0.15)) return { cancel: { turnId: lastTurn.id }, ...route() }
  if (random.chance(0.15)) return random.pick([{}, { isWakeUp: true, isWorker: true }])

  const message = { ...newMessage(world, client).message! }
  const earlier = [...ledger.messages].filter(([, { turn }]) => turn && !turn.rewound)
  const hasDelivered = [...ledger.calls.values()].some(({ deliveredIn }) => deliveredIn.length > 0)
  if (earlier.length > 0 && random.chance(hasDelivered ? 0.6 : 0.15)) message.rewind = random.pick(earlier.slice(-2))[0]
  else if (lastTurn && random.chance(0.08)) message.text = undefined
  else if (random.chance(0.06)) message.isRecord = true
  const whilePaused = random.pick([undefined, undefined, undefined, undefined, 'cancel', 'refuse'] as const)
  const steer: Delivery = { whileBusy: 'steer', isSent: random.chance(0.2) }

  return { message, whilePaused, ...(world.interjects ? random.pick([{}, steer, steer]) : route(steer)) }
}

function newMessage(world: World, { sent, release }: Client, turnId = `turn${sent.length}`): Delivery {
  const whilePaused = world.random.pick([undefined, undefined, 'cancel', 'cancel', 'refuse'] as const)
  return { message: { text: messageText(world, release), turnId }, whilePaused }
}

function messageText(world: World, { guard }: Release): string {
  const text = `message ${++world.refs}`
  for (const [fault, word] of guard ? Object.entries(guardWords) : []) {
    if (strikes(world, fault as Fault)) return `${text} ${word}`
  }
  if (strikes(world, 'message is too large to store')) return `${text} ${oversized}`
  return strikes(world, 'message is refused by the model') ? `${text} ${poison}` : text
}

/** A person's decision on a request. */
export function decide(world: World, { id, kind, input }: Pick<PendingRequest, 'id' | 'kind' | 'input'>): Decision {
  if (world.random.chance(0.15)) return deny(id)
  const isAmended = world.talks && world.faults.size > 0 && world.random.chance(0.15)
  const amendment = isAmended && { input: { ref: Object(input).ref, amount: world.random.pick([0, 5, 6]) } }
  if (kind === 'approval') return approve(id, { by: 'manager', ...amendment })
  return answer(id, strikes(world, 'invalid answer') ? 'invalid' : { ref: Object(input).ref })
}
