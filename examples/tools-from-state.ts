import { createAgent, tool, type Agent, type AgentPlugin, type Runner } from 'pawl'
import { toFahrenheit, weather } from './weather.ts'

const useFahrenheit = tool({
  name: 'use_fahrenheit',
  description: 'Remember that this user wants temperatures in Fahrenheit.',
  idempotent: true,
  execute: (_, ctx) => ctx.setState({ unit: 'fahrenheit' }),
})

/** Picks each turn's tools from the state: the agent's default, or what a tool has set for this thread. */
export const units: AgentPlugin = {
  name: 'units',
  extendTools: ({ state }) => (state.unit === 'fahrenheit' ? [toFahrenheit] : [useFahrenheit]),
  extendInstructions: ({ state }) => `Give temperatures in ${state.unit}.`,
}

/** A weather agent that remembers each thread's unit. */
export function unitAwareAgent(runner: Runner): Agent<string> {
  return createAgent({ runner, tools: [weather], plugins: [units], initialState: { unit: 'celsius' } })
}
