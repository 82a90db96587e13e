// The agent that every adapter builds: its instructions, its tools and the messages it is sent.
import { z } from 'zod'

export const instructions = 'You are a support agent. Be brief.'
export const ORDER = 'Where is my order?' // three lookups in a row, then an answer
export const REFUND = 'Refund my $40.' // one call that needs approval, then an answer
export const CHARGE = 'Charge me $40.' // one call with an effect and no approval, then an answer

const vocabulary = `parcel depot courier left arrived signed tuesday friday north harbour van delayed weather customs
  invoice label box weight route scan door evening morning return address street city paid packed sorted held`.split(
  /\s+/,
)

/** Random words, so that PostgreSQL compresses them about as it would prose. */
export const words = (count) =>
  Array.from({ length: count }, () => vocabulary[Math.floor(Math.random() * vocabulary.length)])

/** Each `execute` takes the call's input and whatever id the library offers as an idempotency key. */
export function defineTools(pay) {
  const money = z.object({ dollars: z.number() })
  const lookup = async ({ page }) => ({ page, notes: words(70).join(' ') })
  return [
    {
      name: 'lookup',
      description: 'Read one page of an order.',
      schema: z.object({ page: z.number() }),
      execute: lookup,
    },
    { name: 'refund', description: 'Refund money.', schema: money, needsApproval: true, execute: (_, key) => pay(key) },
    { name: 'charge', description: 'Charge money.', schema: money, execute: (_, key) => pay(key) },
  ]
}
