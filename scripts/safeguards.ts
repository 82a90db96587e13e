import { readFile, writeFile } from 'node:fs/promises'
import { availableParallelism } from 'node:os'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import type { Invariant } from '../packages/core/test/simulation/world.ts'
import { safeguards, type Safeguard } from './safeguards-list.ts'
import { bundleSimulation, playBatch, seedsFrom } from './simulate-batch.ts'

const { values, positionals: words } = parseArgs({
  allowPositionals: true,
  options: {
    save: { type: 'boolean' },
    sample: { type: 'boolean' },
    scenarios: { type: 'string', default: '20000' },
    jobs: { type: 'string', default: String(Math.min(availableParallelism(), 4)) },
  },
})
const [scenarios, jobs] = [Number(values.scenarios), Number(values.jobs)]

/** Without a safeguard the core may loop for ever, where the virtual clock cannot stop it. */
const timeoutMs = 600_000

// The seed that last caught each removal is tried first. If it no longer does, that only costs a search.
const seedsFile = new URL('safeguards-seeds.json', import.meta.url)
const savedSeeds: Record<string, number> = JSON.parse(await readFile(seedsFile, 'utf8'))

const all = Object.entries(safeguards).flatMap(([invariant, list]) =>
  list.map((safeguard) => ({ invariant: invariant as Invariant, safeguard, name: safeguard[0] })),
)
// Any words choose the safeguards that have one of them in their name, or as their invariant.
const named = all.filter(
  ({ invariant, name }) => words.length === 0 || words.some((word) => word === invariant || name.includes(word)),
)

// A sample has one for each invariant: that with the lowest seed, for which a new search is likely to be shortest.
const seedOf = ({ name }: { name: string }): number => savedSeeds[name] ?? scenarios
const bySeed = named.toSorted((a, b) => seedOf(b) - seedOf(a))
const chosen = values.sample ? [...new Map(bySeed.map((each) => [each.invariant, each])).values()] : named

/** The file that has a safeguard, and its source without it. Throws if the edit no longer fits. */
async function sourceWithout([name, file, from, to]: Safeguard): Promise<{ path: string; source: string }> {
  const path = fileURLToPath(new URL(`../packages/core/src/${file}`, import.meta.url))
  // Any white space matches any other, so that reformatting the source leaves the list good.
  const pattern = new RegExp(from.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replace(/\s+/g, '\\s+'))
  const parts = (await readFile(path, 'utf8')).split(pattern)
  if (parts.length !== 2)
    throw new Error(`The text for "${name}" occurs ${parts.length - 1} times in ${file}. Update the list.`)
  return { path, source: parts.join(to) }
}

/** A seed that breaks `invariant` once the safeguard is removed. Throws if there is none. */
async function findSeed(invariant: Invariant, safeguard: Safeguard): Promise<number> {
  const seeds = [savedSeeds[safeguard[0]] ?? [], seedsFrom(1, scenarios)].flat()
  const { path, source } = await sourceWithout(safeguard)
  const bundle = await bundleSimulation({ name: 'remove-safeguard', load: (id) => (id === path ? source : null) })
  const { failures } = await playBatch(bundle, { seeds, invariant, maxFailures: 1 }, AbortSignal.timeout(timeoutMs))
  if (!failures[0]) throw new Error(`None of ${scenarios} scenarios violates ${invariant}.`)
  return failures[0].seed
}

const queue = [...chosen]
const caught = new Map<string, number>()

async function workOffQueue(): Promise<void> {
  for (let next = queue.shift(); next; next = queue.shift()) {
    const { invariant, safeguard, name } = next
    try {
      caught.set(name, await findSeed(invariant, safeguard))
      console.log(`caught  ${name} (${invariant}, seed ${caught.get(name)})`)
    } catch (error) {
      console.log(`MISSED  ${name}: ${(error as Error).message}`)
    }
  }
}

// Those that a sample leaves out must at least still fit.
await Promise.all(named.map(({ safeguard }) => sourceWithout(safeguard)))
await Promise.all(Array.from({ length: jobs }, workOffQueue))

// A scenario that fails anyway says nothing about a safeguard.
const control = await playBatch(await bundleSimulation(), { seeds: [...new Set(caught.values())], maxFailures: 1 })
for (const { seed, detail } of control.failures) {
  throw new Error(`Seed ${seed} fails with every safeguard in place: ${detail}`)
}

const newSeeds = [...caught].filter(([name, seed]) => savedSeeds[name] !== seed).length
if (values.save) {
  const seeds = Object.fromEntries(all.map(({ name }) => [name, caught.get(name) ?? savedSeeds[name]]))
  await writeFile(seedsFile, `${JSON.stringify(seeds, undefined, 2)}\n`)
} else if (newSeeds > 0) console.log(`${newSeeds} seeds had to be searched for. Pass --save to keep them.`)

const seconds = Math.round(process.uptime())
console.log(`The simulation caught the removal of ${caught.size} of ${chosen.length} safeguards (${seconds} s).`)
process.exitCode = chosen.length > 0 && caught.size === chosen.length ? 0 : 1
