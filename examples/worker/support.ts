import type { Agent } from 'pawl'
import type { HandlerOptions } from 'pawl/http'
import { responses } from 'pawl/responses'
import { d1, type D1Client, type IndexedStore } from 'pawl/storage'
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
}

/** What is used of a Worker's execution context. */
export interface Platform {
  waitUntil(work: Promise<unknown>): void
}

/** What the customer's routes, the manager's and the cron trigger share. */
export interface Support {
  agent: Agent<string, RefundContext>
  store: IndexedStore
  context: RefundContext
}

/** A crashed turn is taken over after this long, and a Stop is noticed within a third of it. */
export const leaseMs = 10_000

// Kept while the isolate is warm, so that the store checks for its tables only once.
let support: Support | undefined

/** The agent, its threads and its way to pay. */
export function supportFor({ DB, MODEL, OPENAI_API_KEY, OPENAI_BASE_URL }: Env): Support {
  return (support ??= {
    agent: supportAgent(
      MODEL ? responses({ model: MODEL, apiKey: OPENAI_API_KEY, baseURL: OPENAI_BASE_URL }) : typingModel,
    ),
    store: d1(DB, { index: true }),
    context: { pay: payInto(DB) },
  })
}

/** The options that both HTTP handlers have. */
export function handlerOptions(
  env: Env,
  platform: Platform,
): Omit<HandlerOptions<RefundContext>, 'thread' | 'context'> & { contextFor: () => RefundContext } {
  return {
    contextFor: () => supportFor(env).context,
    // A message in mid-answer waits for its turn, and one that is sent while a refund waits does not cancel it.
    whileBusy: 'wait',
    whilePaused: 'keep',
    leaseMs,
    // A Worker runs for as long as its client stays, and 30 seconds more. The cron trigger finishes what is cut off.
    waitUntil: (work) => platform.waitUntil(work),
    timeLimitMs: 5 * 60_000,
    maxBodyBytes: 16_000,
    exposeDenials: true,
    // The page shows billing's refunds, but only the support agent speaks.
    expose: ({ type, path }) => path.length === 0 || type.startsWith('tool.'),
  }
}
