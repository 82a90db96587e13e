import { fileURLToPath } from 'node:url'
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker'
import { createAgent, memoryThread, readThread, tool } from 'pawl'
import { temporalThreads, turnActivities } from 'pawl/temporal'
import * as v from 'valibot'
import { afterAll, beforeAll, expect, vi } from 'vitest'
import { startTemporal } from './server.ts'

export const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 50 })
export const said = (text) => ({ items: [{ type: 'message', role: 'assistant', content: text }] })
export const echo = async ({ items }) => said(`Re: ${items.at(-1).content}`)
export const inputsOf = async (thread) => (await readThread(thread)).turns.map(({ input }) => input[0].content)
export const reaches = (thread, status) =>
  eventually(async () => expect((await readThread(thread)).status).toBe(status))

/** An agent whose one tool, `pay`, needs approval. */
export function gated(runner, options = {}) {
  const execute = vi.fn((_input, ctx) => ctx.context)
  const pay = tool({ name: 'pay', parameters: v.object({}), approval: true, execute, ...options })
  return { execute, agent: createAgent({ runner, tools: [pay] }) }
}

/** Runs a Temporal server, with these dynamic settings, for the tests of one file. */
export function useTemporal(...settings) {
  const logger = new DefaultLogger('ERROR')
  const bundle = (workflowsPath) => bundleWorkflowCode({ workflowsPath, logger })
  let temporal, connection, workflowBundle

  beforeAll(async () => {
    Runtime.install({ logger })
    temporal = await startTemporal(...settings)
    connection = await NativeConnection.connect({ address: temporal.address })
    workflowBundle = await bundle(fileURLToPath(new URL('../../dist/temporal/workflow.js', import.meta.url)))
  })

  afterAll(async () => {
    await connection?.close()
    await temporal?.stop()
  })

  /** One thread, `t`, on a task queue of its own. */
  function setUp({ onTestFinished }, agent, options = {}, times = {}) {
    const taskQueue = crypto.randomUUID()
    const thread = memoryThread()
    const handle = temporal.client.workflow.getHandle(`pawl/${taskQueue}/t`)
    async function startWorker(overrides = {}) {
      const activities = turnActivities(agent, { thread: () => thread, ...options })
      const worker = await Worker.create({ connection, taskQueue, workflowBundle, activities, ...overrides })
      const running = worker.run()
      const stop = () => (worker.getState() === 'RUNNING' && worker.shutdown(), running)
      onTestFinished(stop)
      return stop
    }
    /** The ids of the workflows that still hold a large input. */
    async function openHolders() {
      const query = `TaskQueue = "${taskQueue}" AND WorkflowType = "pawlInput" AND ExecutionStatus = "Running"`
      const ids = []
      for await (const { workflowId } of temporal.client.workflow.list({ query })) ids.push(workflowId)
      return ids
    }
    return {
      thread,
      handle,
      startWorker,
      openHolders,
      threads: temporalThreads(temporal.client, { taskQueue, ...times }),
    }
  }

  /** Rejects unless today's workflow gives the same commands as a history has. */
  const replay = (history) => Worker.runReplayHistory({ workflowBundle }, history)

  return { setUp, bundle, replay }
}
