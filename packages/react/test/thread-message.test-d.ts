import { createAgent, tool, type Runner } from 'pawl'
import { useThread, type ThreadMessage } from 'pawl/react'
import * as v from 'valibot'
import { expectTypeOf } from 'vitest'

declare const runner: Runner

const refund = tool({ name: 'refund', parameters: v.object({ dollars: v.number() }), execute: () => ({ paid: true }) })
const locate = tool({ name: 'locate', parameters: v.object({}), output: v.object({ city: v.string() }), client: true })
const agent = createAgent({ runner, tools: [refund, locate] })

const chat = useThread<ThreadMessage<typeof agent, { title: string }, { model: string }>>({ id: 't' })
for (const { parts, metadata } of chat.messages) {
  expectTypeOf(metadata?.createdAt).toEqualTypeOf<number | undefined>()
  for (const part of parts) {
    if (part.type === 'data-title') expectTypeOf(part.data).toEqualTypeOf<string>()
    if (part.type !== 'tool-refund' || part.state !== 'output-available') continue
    expectTypeOf(part.input).toEqualTypeOf<{ dollars: number }>()
    expectTypeOf(part.output).toEqualTypeOf<{ paid: boolean }>()
  }
}

void chat.sendMessage({ text: 'Hi', metadata: { model: 'fast' } })
void chat.addToolOutput({ tool: 'locate', toolCallId: 'c', output: { city: 'Oran' } })
// @ts-expect-error The output has another shape.
void chat.addToolOutput({ tool: 'locate', toolCallId: 'c', output: 'Oran' })
// @ts-expect-error The agent has no such tool.
void chat.addToolOutput({ tool: 'other', toolCallId: 'c', output: null })
void useThread({ id: 't' }).addToolOutput({ tool: 'any', toolCallId: 'c', output: null })
