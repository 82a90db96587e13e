import { setTimeout } from 'node:timers/promises'
import type { Item, MessageItem, Runner, RunnerContext, ToolResultItem } from 'pawl'

const help =
  'I am a scripted model, so I know only a few things. Ask me to write a document, to send an email, what time it is, or to count to 100. Set OPENAI_API_KEY to talk to a real one.'

/** Plays the assistant and its writer with no key, a word at a time. It goes by the history alone, as a real model does. */
export function scriptedModel(model: string, msPerWord: number): Runner {
  return async (context) => {
    const { items, emit, signal } = context
    const response = respond(context)
    await setTimeout(8 * msPerWord, undefined, { signal })
    for (const delta of response.type === 'message' ? textOf(response.content).split(/(?<= )/) : []) {
      emit({ type: 'text.delta', delta })
      await setTimeout(msPerWord, undefined, { signal })
    }
    // A script uses no tokens. This estimate gives the inspector something to show.
    const tokensIn = (value: unknown): number => Math.ceil(JSON.stringify(value).length / 4)
    return { model, items: [response], usage: { inputTokens: tokensIn(items), outputTokens: tokensIn(response) } }
  }
}

function respond({ items, tools }: RunnerContext): Item {
  const last = items.at(-1)
  if (last?.type === 'tool_result') return say(report(last))
  if (last?.type !== 'message') return say(help)
  const text = textOf(last.content)
  if (tools.length === 0) return say(documentAbout(text))

  const call = (name: string, input: object): Item => ({
    type: 'tool_call',
    id: name,
    name,
    arguments: JSON.stringify(input),
  })
  const files = filesIn(last)
  const count = Number(/count to (\d{1,3})\b/i.exec(text)?.[1])
  const to = /[\w.+-]{1,64}@[\w-]+(\.[\w-]+)+/.exec(text)?.[0]
  if (files.length > 0) return say(`I have ${files.join(' and ')}. A real model would tell you what is in there.`)
  if (count) return say(Array.from({ length: count }, (_, index) => index + 1).join(' '))
  if (to)
    return call('send_email', { to, subject: 'Launch notes', body: 'The notes for the launch are ready to read.' })
  if (/\bemail\b/i.test(text)) return say('Who is it for? Give me their address, such as team@example.com.')
  if (/\b(write|document)\b/i.test(text)) return call('write_document', { title: titleFor(text), brief: text })
  return /\btime\b/i.test(text) ? call('get_local_time', {}) : say(help)
}

function say(content: string): MessageItem {
  return { type: 'message', role: 'assistant', content }
}

function textOf(content: MessageItem['content']): string {
  return typeof content === 'string' ? content : content.map((part) => (part.type === 'text' ? part.text : '')).join('')
}

function filesIn({ content }: MessageItem): string[] {
  return typeof content === 'string'
    ? []
    : content.flatMap((part) => (part.type === 'text' ? [] : (part.filename ?? 'a file')))
}

function titleFor(request: string): string {
  const subject = /\babout (.{1,60})/i.exec(request)?.[1] ?? 'notes'
  return subject.charAt(0).toUpperCase() + subject.slice(1)
}

function documentAbout(brief: string): string {
  return [
    `This is a draft on ${titleFor(brief).toLowerCase()}. A second agent is writing it, while the first waits for the result.`,
    'Reload the page, or open it in another tab, and the writing goes on from where it was. Press Stop, and it ends.',
    'Its tokens count towards this turn, and each of its steps is in the inspector.',
  ].join('\n\n')
}

function report(result: ToolResultItem): string {
  if (result.code === 'pending') return 'That email is still waiting for your approval.'
  if (result.code === 'denied') return 'All right, I have not sent it.'
  if (!result.ok) return 'That did not work. Please ask again.'
  if (result.toolName === 'get_local_time') return `Your browser says that it is ${String(result.output)}.`
  return result.toolName === 'send_email' ? 'The email is on its way.' : 'Here is a draft. Tell me what to change.'
}
