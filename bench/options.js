import { parseArgs } from 'node:util'

/** Ends the command with a message and no stack. */
export function refuse(message) {
  console.error(message)
  process.exit(2)
}

/** What the command line gives: `--quick`, `--rounds`, and for each key of `lists` a comma-separated choice among its names. */
export function readOptions(lists) {
  const texts = ['rounds', ...Object.keys(lists)].map((name) => [name, { type: 'string' }])
  const options = { quick: { type: 'boolean' }, ...Object.fromEntries(texts) }
  let values
  try {
    values = parseArgs({ options }).values
  } catch (error) {
    refuse(`${error.message}\nThe options are --${Object.keys(options).join(', --')}.`)
  }
  const { quick, rounds, ...given } = values
  const chosen = { quick }
  if (rounds !== undefined) {
    if (!/^[1-9]\d*$/.test(rounds)) refuse(`--rounds is "${rounds}". Give a whole number, 1 or more.`)
    chosen.rounds = Number(rounds)
  }
  for (const [option, text] of Object.entries(given)) {
    chosen[option] = text.split(',')
    const unknown = chosen[option].find((name) => !lists[option].includes(name))
    if (unknown !== undefined) refuse(`--${option} has no "${unknown}". Choose from ${lists[option].join(',')}.`)
  }
  return chosen
}
