import { asTool, createAgent, type Agent, type Runner } from 'pawl'
import * as v from 'valibot'

/** An assistant that hands translation to a second agent, which sees only the text to translate. */
export function assistantWithTranslator(runner: Runner): Agent<string> {
  const translator = createAgent({
    name: 'translator',
    instructions: 'Translate the text. Answer with the translation alone.',
    runner,
  })
  const translate = asTool(translator, {
    name: 'translate',
    description: 'Translate a text into another language.',
    parameters: v.object({ text: v.string(), language: v.string() }),
    toAgentInput: ({ text, language }) => `Into ${language}: ${text}`,
  })
  return createAgent({ instructions: 'Help the user.', runner, tools: [translate] })
}
