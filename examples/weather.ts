import { createAgent, tool, type Agent, type Runner } from 'pawl'
import * as v from 'valibot'

// Made-up readings, so that the example needs no service.
const readings = new Map([
  ['oran', { tempC: 24, sky: 'clear' }],
  ['oslo', { tempC: -3, sky: 'snow' }],
  ['lima', { tempC: 19, sky: 'overcast' }],
])

/** Looks up a city. What it throws goes back to the model. */
export const weather = tool({
  name: 'get_weather',
  description: 'Get the current weather for a city.',
  parameters: v.object({ city: v.string() }),
  output: v.object({ city: v.string(), tempC: v.number(), sky: v.string() }),
  readOnly: true,
  execute({ city }) {
    const reading = readings.get(city.toLowerCase())
    if (!reading) throw new Error(`No reading for "${city}". Known cities: ${[...readings.keys()].join(', ')}.`)
    return { city, ...reading }
  },
})

/** Converts a temperature. */
export const toFahrenheit = tool({
  name: 'to_fahrenheit',
  description: 'Convert degrees Celsius to Fahrenheit.',
  parameters: v.object({ tempC: v.number() }),
  readOnly: true,
  execute: ({ tempC }) => Math.round(tempC * 1.8 + 32),
})

/** An agent that answers questions about the weather. */
export function weatherAgent(runner: Runner): Agent<string> {
  return createAgent({ instructions: 'Answer briefly, using your tools.', runner, tools: [weather, toFahrenheit] })
}
