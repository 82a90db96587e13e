import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { Worker } from 'node:worker_threads'
import { Rolldown } from 'tsdown'
import type { Batch, Report } from '../packages/core/test/simulation/worker.ts'

/** Lets the worker forget the runs that a scenario has killed, as the end of a real process would. */
const exportRegistrations: Rolldown.Plugin = {
  name: 'export-registrations',
  transform: { filter: { id: /live[\\/]subscribe\.ts$/ }, handler: (code) => `${code}\nexport { registrations }` },
}

/** The simulation and all that it imports, as one module. That runs faster than tsx, and lets `plugin` edit the source. */
export async function bundleSimulation(plugin?: Rolldown.Plugin): Promise<string> {
  const { output } = await Rolldown.build({
    cwd: fileURLToPath(new URL('..', import.meta.url)),
    input: 'packages/core/test/simulation/worker.ts',
    tsconfig: 'tsconfig.json',
    platform: 'node',
    plugins: [plugin, exportRegistrations],
    logLevel: 'silent',
    treeshake: false,
    write: false,
    output: { codeSplitting: false },
  })
  return `${output[0].code}\n//# sourceURL=simulation.js`
}

/** Plays a batch in a thread of its own, since a scenario swaps the global clock. It rejects if `signal` aborts. */
export async function playBatch(bundle: string, batch: Batch, signal?: AbortSignal): Promise<Report> {
  const url = new URL(`data:text/javascript,${encodeURIComponent(bundle)}`)
  // Nearly all that a scenario allocates dies with it, so a large young generation saves most collections.
  const resourceLimits = { maxYoungGenerationSizeMb: 192 }
  const worker = new Worker(url, { workerData: batch, execArgv: [], resourceLimits })
  try {
    const [report] = await once(worker, 'message', { signal })
    return report
  } finally {
    await worker.terminate()
  }
}

/** `count` seeds in a row. */
export function seedsFrom(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => first + index)
}
