// What a turn of three calls and an answer costs. Each function takes a rig, and gives the job of one round.
import assert from 'node:assert/strict'
import { checked, message, observed, settle } from './message.js'
import { ORDER } from './scenario.js'

const oneWayMs = 10

async function takeTurns(rig, worker, count, thread) {
  for (let turn = 0; turn < count; turn++) await checked(rig, worker, 'say', message(ORDER, thread))
  await settle(rig)
}

/** A warm process, a new thread, and a model that takes 200 ms a request. The model's time is taken out. */
export async function storeTime(rig) {
  const worker = await rig.spawn()
  await takeTurns(rig, worker, 8)
  rig.model.thinkMs = 200
  rig.proxy.delayMs = oneWayMs
  return async () => {
    const { started, ended, requests, roundTrips, bytesWritten } = await observed(rig, worker, 'say', message(ORDER))
    assert.equal(requests.length, 4)
    const modelMs = requests.reduce((sum, { arrived, answered }) => sum + answered - arrived, 0)
    return {
      'ms a turn': ended - started - modelMs,
      'ms before the first request': requests[0].arrived - started,
      'ms after the last': ended - requests[3].answered,
      queries: roundTrips,
      'KB written': bytesWritten / 1000,
    }
  }
}

/** The worker's CPU, with what it does after the answer. PostgreSQL's is not counted. */
export async function storeCpu(rig) {
  const turns = 10
  const worker = await rig.spawn()
  const spentMs = async () => (await worker.call('idle')).cpuTotalMs
  await takeTurns(rig, worker, 2 * turns)
  return async () => {
    const before = await spentMs()
    await takeTurns(rig, worker, turns)
    return { 'CPU ms a turn': ((await spentMs()) - before) / turns }
  }
}

/** A bundled function whose tables exist. */
export const coldStart = (rig) => async () => {
  rig.proxy.delayMs = oneWayMs
  const worker = await rig.spawn()
  const { requests, cpuTotalMs } = await observed(rig, worker, 'say', message(ORDER))
  await worker.stop()
  return {
    'ms to the first request': requests[0].arrived - worker.spawned,
    'CPU ms': cpuTotalMs,
    'gzip KB': rig.gzipKB(),
  }
}

/** The turn after 1,000. The first 100 are real, and the adapter's `pad` adds the rest. */
export const longThread = (rig) => async () => {
  const worker = await rig.spawn()
  const emptyBytes = await rig.size()
  await takeTurns(rig, worker, 100, 'long')
  const storedBytes = (await rig.size()) - emptyBytes
  assert.ifError((await worker.call('pad', { text: ORDER, thread: 'long', turns: 900 })).error)
  await settle(rig)
  const { bytesRead, bytesWritten, cpuMs, requests } = await observed(rig, worker, 'say', message(ORDER, 'long'))
  await worker.stop()
  return {
    'KB stored at 100 turns': storedBytes / 1000,
    'KB read at 1,000': bytesRead / 1000,
    'KB written': bytesWritten / 1000,
    'CPU ms': cpuMs,
    'messages in the prompt': requests.at(-1).messages,
  }
}
