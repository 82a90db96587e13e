import { PawlError, stream, type AgentEvent, type Runner } from 'pawl'
import { chat } from 'pawl/chat'
import { responses } from 'pawl/responses'
import { mockRunner } from 'pawl/testing'
import { weatherAgent } from './weather.ts'

const sampleQuestion = 'Is it warmer in Oran or in Oslo, and how warm is that in Fahrenheit?'

function scriptedModel(): Runner {
  return mockRunner()
    .enqueueToolCalls(['Oran', 'Oslo'].map((city) => ({ name: 'get_weather', args: { city } })))
    .enqueueToolCall('to_fahrenheit', { tempC: 24 })
    .enqueueResponse({ content: 'Oran is warmer: 24 °C, which is 75 °F. Oslo has snow at -3 °C.' })
}

function chooseModel(asked: string): { runner: Runner; question: string; notice: string } {
  const { OPENAI_API_KEY: apiKey, OPENAI_BASE_URL: baseURL, OPENAI_MODEL } = process.env
  if (!apiKey && !baseURL) {
    const remedy = 'For a real one, set OPENAI_API_KEY or OPENAI_BASE_URL (and OPENAI_MODEL).'
    const notice = `Running real tools on a scripted model${asked && ', which cannot take your question'}. ${remedy}`
    return { runner: scriptedModel(), question: sampleQuestion, notice }
  }
  const model = OPENAI_MODEL || 'gpt-5-mini'
  // Chat Completions is what compatible servers share; OpenAI's own newer models take tools only through Responses.
  const runner = baseURL ? chat({ model, apiKey, baseURL }) : responses({ model, apiKey })
  return { runner, question: asked || sampleQuestion, notice: `Using the model ${model}.` }
}

function render(event: AgentEvent, isMidLine: boolean): string {
  const newLine = isMidLine ? '\n' : ''
  switch (event.type) {
    case 'text.delta':
      return event.delta
    case 'tool.call':
      return `${newLine}→ ${event.toolName} ${event.arguments}\n`
    case 'tool.result':
      return `← ${event.toolName} ${event.result.error ?? JSON.stringify(event.result.output)}\n`
    case 'turn.end':
      return event.error || !event.result.reason ? newLine : `${newLine}(stopped: ${event.result.reason})\n`
    default:
      return ''
  }
}

try {
  const { runner, question, notice } = chooseModel(process.argv.slice(2).join(' '))
  console.log(`${notice}\n\n> ${question}`)
  let last = '\n'
  for await (const event of stream(weatherAgent(runner), question)) {
    const text = render(event, !last.endsWith('\n'))
    process.stdout.write(text)
    last = text || last
  }
} catch (error) {
  if (!(error instanceof PawlError)) throw error
  console.error(`${error.name}: ${error.message}`)
  process.exitCode = 1
}
