import { text } from 'node:stream/consumers'

/** Says that this process is ready, and waits for its input to close, so that several can start together. */
export async function startingLine(): Promise<void> {
  console.log('ready')
  await text(process.stdin)
}
