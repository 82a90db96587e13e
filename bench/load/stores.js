import assert from 'node:assert/strict'
import { readThread } from 'pawl'
import { range } from '../scenario.js'
import { connect } from './databases.js'
import { echoAgent } from './echo-agent.js'
import { answerTo } from './echo-model.js'

const [steps, turns] = [5, 200]

/** Five-step turns, each on a new thread: one at a time, then twenty at a time. All are then read back. */
export async function stores({ database }) {
  const { turn, seen } = echoAgent(steps)
  // In memory, so that warming the loop takes no longer on a slow store.
  for (let i = 0; i < turns; i++) await turn('warm')
  seen.executions = 0

  const store = connect(database)
  const ids = []
  async function seconds(count, atOnce) {
    const start = performance.now()
    async function worker() {
      for (let i = 0; i < count / atOnce; i++) {
        const id = crypto.randomUUID()
        ids.push(id)
        await turn(id, { thread: store.thread(id) })
      }
    }
    await Promise.all(range(atOnce, worker))
    return (performance.now() - start) / 1000
  }
  await seconds(40, 20)
  const [alone, together] = [await seconds(turns, 1), await seconds(turns, 20)]

  assert.equal(seen.executions, ids.length * (steps - 1))
  const reopened = connect(database)
  for (const id of ids) {
    const { status, items } = await readThread(reopened.thread(id))
    assert.deepEqual([status, items.length, items.at(-1).content], ['done', steps * 2, answerTo(id, steps)])
  }
  return { alone: turns / alone, together: turns / together, msPerStep: (alone * 1000) / turns / steps }
}
