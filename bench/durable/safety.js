// Races and a kill, across real processes, with 10 ms each way to the database.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { now } from '../measure.js'
import { checked, message, observed, settle } from './message.js'
import { CHARGE, REFUND } from './scenario.js'

const within = (ms, call) => Promise.race([call, sleep(ms, { error: `no result in ${ms} ms` }, { ref: false })])
const twoWorkers = (rig) => Promise.all([rig.spawn(), rig.spawn({ replica: 1 })])
const stopAll = (workers) => Promise.all(workers.map((worker) => worker.stop()))

/** Takes a rig, and gives the job that puts it through each trial. */
export const safety = (rig) => async () => {
  const figures = {}
  rig.proxy.delayMs = 10
  for (const trial of [doubleApproval, doubleMessage, kill]) {
    Object.assign(rig.model, { thinkMs: 200, payments: [] })
    Object.assign(figures, await trial(rig))
  }
  return figures
}

/** A refund pauses and its process ends. Its approval then reaches two processes at once, as after a double click. */
async function doubleApproval(rig) {
  const asked = message(REFUND)
  const first = await rig.spawn()
  const { ticket } = await observed(rig, first, 'say', asked)
  await first.stop()
  assert.ok(ticket && rig.model.payments.length === 0, 'The refund did not wait')

  const workers = await twoWorkers(rig)
  await Promise.all(workers.map((worker) => within(30_000, worker.call('approve', { thread: asked.thread, ticket }))))
  await settle(rig)
  await stopAll(workers)
  return { 'payments after two approvals': rig.model.payments.length }
}

/** Two messages reach one thread through two processes at once. A third shows what the history kept. */
async function doubleMessage(rig) {
  const { thread } = message()
  const workers = await twoWorkers(rig)
  for (const worker of workers) await observed(rig, worker, 'say', message('Hello', thread))
  // Long enough that the two turns overlap.
  rig.model.thinkMs = 2000
  const texts = ['My name is Ada.', 'I live in Oran.']
  await Promise.all(workers.map((worker, n) => within(30_000, worker.call('say', message(texts[n], thread)))))
  await settle(rig)
  const { requests } = await observed(rig, workers[0], 'say', message('Who am I?', thread))
  await stopAll(workers)
  // The instructions, four turns and the question.
  return { 'messages lost in a race': 10 - requests[0].messages }
}

/** SIGKILL inside the tool, just after the payment. A new process then recovers as the library's manual says. */
async function kill(rig) {
  const asked = message(CHARGE)
  const doomed = await rig.spawn({ dieInTool: true })
  assert.equal((await doomed.call('say', asked)).error, 'exited: SIGKILL')
  const killed = now()
  await settle(rig)
  const worker = await rig.spawn()
  assert.ifError((await within(90_000, checked(rig, worker, 'recover', asked))).error)
  await worker.stop()
  const { payments } = rig.model
  return {
    'payments after a kill': payments.length,
    'their idempotency keys': new Set(payments).size,
    'seconds to recover': (now() - killed) / 1000,
  }
}
