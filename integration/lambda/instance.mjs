// One Lambda instance: loads the bundle, and calls its handler for each message.
const { handler } = (await import(process.argv[2])).default

process.on('message', async ({ event, timeoutMs }) => {
  const killAt = Date.now() + timeoutMs
  const context = { awsRequestId: crypto.randomUUID(), getRemainingTimeInMillis: () => killAt - Date.now() }
  const kill = setTimeout(() => process.kill(process.pid, 'SIGKILL'), timeoutMs)
  process.send(await handler(event, context))
  clearTimeout(kill)
})
