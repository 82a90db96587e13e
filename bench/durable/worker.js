// The measured process. It opens one adapter, and does what the parent asks over IPC.
import { keepToLoopback, now } from '../measure.js'
import { defineTools } from './scenario.js'

/** Opens an adapter with the settings on the command line, and answers the parent's calls. */
export async function serve(open) {
  const settings = JSON.parse(process.argv[2])
  keepToLoopback()

  async function pay(key) {
    await fetch(`${settings.origin}/pay`, { method: 'POST', body: String(key) })
    if (settings.dieInTool) process.kill(process.pid, 'SIGKILL')
    return { paid: true }
  }

  const app = await open({ ...settings, baseURL: `${settings.origin}/v1`, tools: defineTools(pay) })
  process.on('disconnect', () => process.exit())
  process.on('message', async ({ method, input }) => {
    const outcome = { started: now(), text: '' }
    const before = process.cpuUsage()
    const onText = (delta) => (outcome.text += delta)
    try {
      outcome.ticket = await app[method]?.({ ...input, onText })
    } catch (error) {
      outcome.error = `${error.name}: ${error.message}`
    }
    const after = process.cpuUsage()
    const cpuTotalMs = (after.user + after.system) / 1000
    const cpuMs = cpuTotalMs - (before.user + before.system) / 1000
    process.send({ ...outcome, ended: now(), cpuMs, cpuTotalMs })
  })
  process.send({ ready: true })
}
