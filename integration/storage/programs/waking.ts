// Starts 50 refunds and dies in the middle of them, or does nothing but wake threads until all are done.
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { resume, run, StorageError, type Runner } from 'pawl'
import { wake } from 'pawl/storage'
import { refundAgent, refundModel } from '../agents.ts'
import { openStore } from './open-store.ts'
import { startingLine } from './starting-line.ts'

const [driver, location, role, ledger] = process.argv.slice(2)
const store = await openStore(driver, location)
const record = (id: string): void => appendFileSync(ledger, `${id}\n`)

/** Each way to leave a turn unfinished. It resolves once the turn has got there. */
async function startTurn(ending: string): Promise<unknown> {
  const id = `${ending} ${crypto.randomUUID()}`
  const thread = store.thread(id, { labels: { ending } })
  return new Promise((arrive, fail) => {
    async function reach(point: string): Promise<void> {
      if (point !== ending) return
      arrive(point)
      await sleep(600_000)
    }
    const runner: Runner = async (request) => {
      const isFirst = request.items.length === 1
      // A model call goes ahead while the result is on its way to the store.
      if (!isFirst) while (!(await store.thread(id).read()).some(({ type }) => type === 'result')) await sleep(10)
      await reach(isFirst ? 'killed before the call' : 'killed after the result')
      if (ending === 'cut by its deadline') await sleep(600_000, undefined, { signal: request.signal })
      return refundModel(request)
    }
    async function pay(): Promise<void> {
      await reach('killed before paying')
      record(id)
      await reach('killed after paying')
    }
    const deadline = ending === 'cut by its deadline' ? Date.now() + 3000 : undefined
    // On a busy machine the store may not record the pause in time. That turn was cut by its deadline too.
    const onError = (error: Error): void => (deadline && error instanceof StorageError ? arrive(ending) : fail(error))
    run(refundAgent({}, runner), 'Refund A', { thread, context: { pay }, leaseMs: 3000, deadline }).then(
      arrive,
      onError,
    )
  })
}

async function startAndDie(): Promise<void> {
  const killed = ['before the call', 'before paying', 'after paying', 'after the result'].map((at) => `killed ${at}`)
  for (const ending of ['cut by its deadline', ...killed]) {
    await Promise.all(Array.from({ length: 10 }, () => startTurn(ending)))
  }
  process.kill(process.pid, 'SIGKILL')
}

async function wakeUntilDone(): Promise<void> {
  const total = { woken: 0, failed: [] }
  while ((await store.list({ status: ['running', 'interrupted', 'paused'], limit: 1 })).threads.length > 0) {
    const { woken, failed } = await wake(store, ({ thread }) =>
      run(refundAgent(), resume(), { thread, context: { pay: () => record(thread.id) } }),
    )
    total.woken += woken
    total.failed.push(...failed.map(({ id, error }) => `${id}: ${error}`))
    await sleep(50)
  }
  console.log(JSON.stringify(total))
}

// Creates the tables before any deadline begins.
await store.list()
await startingLine()
await (role === 'start' ? startAndDie() : wakeUntilDone())
