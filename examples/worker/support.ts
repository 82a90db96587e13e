import { ConfigError, type Agent } from 'pawl'
import { responses } from 'pawl/responses'
import { d1, type D1Client, type Store, type ThreadRow } from 'pawl/storage'
import { supportAgent, type RefundContext } from '../refund/agent.ts'
import type { AuthSettings } from './authenticate.ts'
import { payInto } from './payments.ts'
import { typingModel } from './typing-model.ts'

/** The Worker's bindings and secrets. */
export interface Env extends AuthSettings {
  DB: D1Client
  ASSETS: { fetch(request: Request): Promise<Response> }
  /** With a model's name and a key, that model takes the scripted one's place. */
  MODEL?: string
  OPENAI_API_KEY?: string
  OPENAI_BASE_URL?: string
  /** How many D1 queries a request may make: 1000 on a paid plan. The default is the Free plan's 50. */
  MAX_QUERIES?: string
}

/** What is used of a Worker's execution context. */
export interface Platform {
  waitUntil(work: Promise<unknown>): void
}

/** What the customer's routes, the manager's and the cron trigger share. */
export interface Support {
  agent: Agent<string, RefundContext>
  store: Store
  maxQueries: number
  /** The context of a customer's turns, whoever runs them. A real app would let it refund only their own orders. */
  contextFor(customer: string | undefined): RefundContext
}

/** A Worker runs for as long as its client stays, and 30 seconds more. The cron trigger finishes what is cut off. */
export const timeLimitMs = 5 * 60_000

/** The agent, its threads and its way to pay. Make them for each request, as a store counts its queries. */
export function supportFor({ DB, MODEL, OPENAI_API_KEY, OPENAI_BASE_URL, MAX_QUERIES }: Env): Support {
  const runner = MODEL ? responses({ model: MODEL, apiKey: OPENAI_API_KEY, baseURL: OPENAI_BASE_URL }) : typingModel
  const maxQueries = Number(MAX_QUERIES ?? 50)
  return {
    agent: supportAgent(runner),
    store: d1(DB, { maxQueries }),
    maxQueries,
    contextFor: () => ({ pay: payInto(DB) }),
  }
}

/** A page of threads, or the refusal of a `cursor` that no page gave. */
export async function pageOf(
  store: Store,
  options: { pending?: boolean; cursor: string | null },
): Promise<{ threads: ThreadRow[]; cursor?: string } | Response> {
  try {
    return await store.list(options)
  } catch (error) {
    if (options.cursor === null || !(error instanceof ConfigError)) throw error
    return Response.json({ error: { code: 'bad_request' } }, { status: 400 })
  }
}
