import type { Runner } from 'pawl'
import { responses } from 'pawl/responses'
import { scriptedModel } from './scripted-model'

const { OPENAI_API_KEY: apiKey, OPENAI_BASE_URL: baseURL } = process.env

const runners: Record<string, Runner> = apiKey
  ? {
      'GPT-5 mini': responses({ model: 'gpt-5-mini', apiKey, baseURL }),
      'GPT-5': responses({ model: 'gpt-5', apiKey, baseURL }),
    }
  : {
      'Scripted, quick': scriptedModel('scripted-quick', 25),
      'Scripted, slow': scriptedModel('scripted-slow', 120),
    }

/** What the picker offers. The first is the default. */
export const modelNames: string[] = Object.keys(runners)

/** The runner of the model that a page asked for. A page may send anything, and gets the default for it. */
export function runnerFor(name?: unknown): Runner {
  const runner = runners[modelNames.find((each) => each === name) ?? modelNames[0] ?? '']
  if (!runner) throw new Error('List at least one model in lib/models.ts.')
  return runner
}
