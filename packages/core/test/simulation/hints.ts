import { watch, type Thread } from 'pawl'
import { check, count, strikes, type Process, type World } from './world.ts'

type Live = NonNullable<Thread['append']['live']>

/** The words so far, as a store keeps them beside the log. */
export type Words = Awaited<ReturnType<Live['readWords']>>

/** A store's hints to one process, of others' entries and words. They may be lost, late, stale or repeated. */
export function hints(world: World, process: Process, storedLength: () => number): Live {
  const { clock, random, hintListeners } = world

  function wait(subscriber: Parameters<Live['wait']>[0], until: Promise<unknown>): ReturnType<Live['wait']> {
    return new Promise((resolve) => {
      let isOver = false
      let isOnItsWay = false

      function end(news?: Awaited<ReturnType<Live['wait']>>): void {
        isOver = true
        hintListeners.delete(onChange)
        resolve(news)
      }

      function deliver(words: Words): void {
        isOnItsWay = false
        if (isOver) return
        const hasEntries = subscriber.length() < storedLength() || strikes(world, 'hint is repeated')
        if (hasEntries || words) end({ hasEntries, words, hasShrunk: subscriber.length() > storedLength() })
      }

      function onChange(author?: Process): void {
        if (subscriber.words && !process.dead && random.chance(0.7)) world.words = structuredClone(subscriber.words())
        if (author === process || isOnItsWay || process.dead) return
        const isLost = strikes(world, 'hint is lost')
        const isLate = !isLost && strikes(world, 'hint is late')
        process.missedHint ||= isLost || isLate
        if (isLost) return
        isOnItsWay = true
        const words = subscriber.role === 'run' ? undefined : world.words
        clock.after(isLate ? random.between(500, 5000) : random.pick([0, 5, 30, 400]), process, () => deliver(words))
      }

      hintListeners.add(onChange)
      if (subscriber.length() !== storedLength()) onChange()
      void until.then(() => end())
    })
  }

  return { wait, readWords: async () => world.words }
}

/** Tells those who wait for hints that a process has stored entries or sent words. */
export function announce({ hintListeners }: World, author: Process): void {
  for (const onChange of hintListeners) onChange(author)
}

/** Watches the thread for as long as a run holds it. The words of each step must add up to what is stored, each once. */
export async function watchWords(world: World, thread: Thread, signal: AbortSignal): Promise<void> {
  const shown = new Map<string, string>()
  for await (const event of watch(thread, { signal })) {
    const agent = event.path.join('/')
    if (event.type === 'step.start') shown.set(agent, '')
    if (event.type === 'text.delta') shown.set(agent, shown.get(agent) + event.delta)
    if (event.type === 'text.delta' && !/ at depth \d, step/.test(event.delta))
      count(world, 'a watch is given part of a step')
    // A step of an earlier turn may end in this one.
    if (event.type !== 'step.end' || !shown.has(agent)) continue
    check(world, 'events', world.ledger.responses.has(shown.get(agent)!), `a watch shows "${shown.get(agent)}"`)
    shown.delete(agent)
  }
}
