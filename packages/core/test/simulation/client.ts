import { deliver, type Delivery, type Reply } from './deliver.ts'
import { askOnceMore, finish } from './finish.ts'
import { inChargeOf } from './ledger.ts'
import { reopen } from './observe-thread.ts'
import { nextDelivery, type Client } from './people.ts'
import { changed, changes, firstRelease, nesting, type Release } from './release.ts'
import { count, deleteThread, strikes, type World } from './world.ts'

/** Uses the app while faults strike. Then they stop, the thread must come to rest, and a message must get an answer. */
export async function play(first: World): Promise<void> {
  const { clock, random, leaseMs, talks, interjects } = first
  // A decision seldom waits long enough to be repeated, so every page tries.
  if (first.page) first.faults.add('decision is repeated without the right')
  let world = first
  let client = newClient(firstRelease(world))
  const replies: Promise<Reply>[] = []

  function send(delivery: Delivery): Promise<Reply> {
    const sender = client
    sender.sent.push(delivery)
    const reply = deliver(world, sender.release, delivery)
    replies.push(reply)
    void reply.then(({ result, error, isAnswered }) => {
      sender.pending = (result ?? error?.result)?.pending ?? []
      if (isAnswered) sender.unanswered = sender.unanswered.slice(sender.unanswered.indexOf(delivery.message!) + 1)
    })
    return reply
  }

  for (let left = random.between(2, 9); left > 0; left--) {
    const { ledger } = world
    if (ledger.lastTurn?.ended && ledger.turns.size >= (talks ? 4 : 2)) break
    const delivery = nextDelivery(world, client)
    const reply = send(delivery)
    if (strikes(world, 'duplicate delivery')) {
      void clock.sleep(random.pick([0, 0, 5, 50])).then(() => client.sent.includes(delivery) && send(delivery))
    }
    if (talks && interjects) await clock.sleep(random.between(0, 40))
    else if (talks && random.chance(0.5)) await clock.sleep(random.pick([0, 10, 25, 60, 250]))
    else if (strikes(world, 'racing delivery')) await clock.sleep(random.pick([0, 5, 100, leaseMs + 50, leaseMs * 1.5]))
    else if (!(await reply).result && random.chance(0.8)) await clock.sleep(leaseMs)
    if (strikes(world, 'long wait')) await clock.sleep(24 * 3600 * 1000)
    deploy(world, client)
    if (strikes(world, 'thread is deleted', ledger.lease ? 0.2 : undefined)) {
      world = deleteThread(world)
      client = newClient({ ...client.release, agent: undefined })
      left++
    }
  }
  await clock.sleep(50)
  await Promise.all(replies)
  world.faults.clear()
  if (random.chance(0.7)) await finish(world, client.release)
  else await reopen(world)
  await askOnceMore(world, client.release)
  await reopen(world)
}

function newClient(release: Release): Client {
  return { release, sent: [], pending: [], unanswered: [] }
}

function deploy(world: World, client: Client): void {
  const { random, ledger } = world
  const { release } = client
  const open = [...ledger.calls.values()].filter(({ name, result }) => !result && name in client.release.tools)
  if (world.flaw === 'a hook always throws') {
    // The agent in charge is spared, or no message could be answered.
    world.brokenAgent ??= open.find(({ background, agent }) => background && agent !== inChargeOf(ledger))?.agent
  }
  if (world.flaw === 'contextFor throws for one caller' && random.chance(0.5)) world.lockedOut = 'bob'
  if (release.name === 'support' && open.length > 0 && strikes(world, 'agent is renamed')) {
    client.release = { ...release, agent: undefined, name: 'helpdesk' }
  }
  if (open.length === 0 || !strikes(world, 'deploy in an unfinished turn')) return
  const { name, approval, starters } = open.find((call) => call.starters.length > 0) ?? random.pick(open)
  // An approved call that has started is rare, so it gets the change that matters most to it.
  const choices = approval && starters.length > 0 ? ['cents' as const] : changes
  const trait = random.pick(nesting.includes(name) ? changes.slice(0, 3) : choices)
  count(world, `deploy changes: ${trait}`)
  client.release = changed(client.release, name, trait)
}
