import { asTool, createAgent, tool } from 'pawl'
import type { ThreadMessage } from 'pawl/react'
import * as v from 'valibot'
import { database } from './database'
import { runnerFor } from './models'

const writer = createAgent({
  name: 'writer',
  instructions: 'Write the document that is asked for, in plain text with no title. Give nothing else.',
  runner: runnerFor(),
})

const writeDocument = asTool(writer, {
  name: 'write_document',
  description: 'Have a document written. The user sees it, so do not repeat it.',
  parameters: v.object({ title: v.string(), brief: v.string() }),
  toAgentInput: ({ brief }) => brief,
})

const sendEmail = tool({
  name: 'send_email',
  description: 'Send an email. The user approves it first.',
  parameters: v.object({ to: v.pipe(v.string(), v.email()), subject: v.string(), body: v.string() }),
  approval: true,
  // A table stands in for a mail service. As it takes each key once, the call is safe to repeat after a crash.
  idempotent: true,
  timeoutMs: 10_000,
  async execute({ to, subject, body }, { idempotencyKey, caller = '' }) {
    const insert = 'INSERT INTO emails VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING'
    await database().query(insert, [idempotencyKey, caller, to, subject, body])
    return 'It is sent.'
  },
})

const getLocalTime = tool({
  name: 'get_local_time',
  description: "Get the time and the time zone from the user's browser.",
  output: v.pipe(v.string(), v.maxLength(100)),
  client: true,
})

const choiceSchema = v.object({ model: v.string() })

/** The assistant. It holds no conversation, so this one value serves every user. */
export const agent = createAgent({
  name: 'assistant',
  instructions: 'You are a helpful assistant. Answer in plain text, without Markdown.',
  runner: runnerFor(),
  tools: [writeDocument, sendEmail, getLocalTime],
  // The picked model is stored with each message, so a turn that the cron job carries on keeps it.
  dynamicParams({ history }) {
    const messages = history.filter((item) => item.type === 'message')
    const choice = messages.findLast(({ role }) => role === 'user')?.metadata
    return { runner: runnerFor(v.is(choiceSchema, choice) && choice.model) }
  },
})

/** A message on the page, with the types of this agent's tools. */
export type Message = ThreadMessage<typeof agent, {}, { model: string }>
