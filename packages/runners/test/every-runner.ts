import { aiSdk } from 'pawl/ai-sdk'
import { gemini } from 'pawl/gemini'
import { answer } from './gemini-support.ts'
import { apis, finishPart } from './support.ts'

/** `aiSdk()` on a model that posts its call as it gets it, and fails as the AI SDK's packages do. */
function sdkOver({ fetch, model, ...options }) {
  async function doStream({ abortSignal, ...call }) {
    const response = await fetch('https://sdk.test', { method: 'POST', body: JSON.stringify(call) })
    if (response.ok) return { stream: ReadableStream.from(await response.json()) }
    throw Object.assign(new Error('Refused'), { statusCode: response.status, responseBody: await response.text() })
  }
  const supportedUrls = { '*/*': [/./], 'image/*': [/./] }
  return aiSdk({ specificationVersion: 'v4', provider: 'any.chat', modelId: model, supportedUrls, doStream }, options)
}

/** All five runners, each with a way to write a text answer. */
export const everyRunner = [
  ...apis.map(({ name, create, stream }) => ({ name, create, say: (text) => stream({ text }) })),
  { name: 'gemini', create: gemini, say: (text) => answer({ text }) },
  {
    name: 'aiSdk',
    create: sdkOver,
    say: (delta) => Response.json([{ type: 'text-delta', id: 't', delta }, finishPart()]),
  },
]
