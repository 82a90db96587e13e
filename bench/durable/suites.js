// Pawl beside libraries that also keep a conversation in PostgreSQL. Each has its own database, proxy and processes.
import { startPostgres } from '../../integration/support/postgres.ts'
import { compare } from '../rounds.js'
import { coldStart, longThread, storeCpu, storeTime } from './costs.js'
import { safety } from './safety.js'

/** Each contender's file in `adapters`, and its options. */
export const contenders = {
  pawl: { adapter: 'pawl' },
  'pawl-0.2': { adapter: 'pawl', isReleased: true },
  'pawl-readonly': { adapter: 'pawl', options: { readOnly: true } },
  'pawl-compaction': { adapter: 'pawl', options: { compacts: true } },
  langgraph: { adapter: 'langgraph' },
  'langgraph-sync': { adapter: 'langgraph', options: { durability: 'sync' } },
  'langgraph-delta': { adapter: 'langgraph', options: { delta: true } },
  mastra: { adapter: 'mastra' },
  'mastra-durable': { adapter: 'mastra', options: { durable: true } },
  dbos: { adapter: 'dbos' },
  'openai-agents': { adapter: 'openai-agents' },
}

/** `setUp` takes a contender's rig, and gives the job that measures one round. A slow suite has only one round. */
function suiteOf(title, setUp, { isSlow = false } = {}) {
  return async ({ peers, rounds, releaseFolder }) => {
    // It needs packages that are installed with the peers, after this file has loaded.
    const { startRig } = await import('./rig.js')
    const server = await startPostgres()
    const [rigs, jobs] = [[], {}]
    try {
      for (const name of Object.keys(contenders).filter((each) => peers.includes(each))) {
        rigs.push(await startRig({ name, ...contenders[name] }, { url: server.url, releaseFolder }))
        jobs[name] = await setUp(rigs.at(-1))
      }
      return await compare(title, isSlow ? 1 : rounds, jobs)
    } finally {
      for (const rig of rigs) await rig.close()
      await server.stop()
    }
  }
}

export const durableSuites = {
  'store-time': suiteOf('Time that a turn spends outside the model, with PostgreSQL 20 ms away', storeTime),
  'store-cpu': suiteOf('CPU of a warm turn on PostgreSQL', storeCpu),
  'store-cold': suiteOf('A new process and its first turn, with PostgreSQL 20 ms away', coldStart),
  'long-thread': suiteOf('One more turn on a long thread, measured once', longThread, { isSlow: true }),
  safety: suiteOf('Races and a kill, tried once', safety, { isSlow: true }),
}
