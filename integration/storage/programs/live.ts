// Answers on one thread with a model that never stops writing, and prints when each word was written.
import { run } from 'pawl'
import { talker } from '../agents.ts'
import { openStore } from './open-store.ts'

const [driver, location, id] = process.argv.slice(2)
const store = await openStore(driver, location)
const agent = talker({ onWord: (word) => console.log(JSON.stringify({ word, at: Date.now() })) })
await run(agent, 'Count', { thread: store.thread(id), leaseMs: Number(process.argv[5]) })
