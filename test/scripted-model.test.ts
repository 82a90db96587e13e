import { approve, deny, memoryThread, run, type Runner } from 'pawl'
import { expect, test } from 'vitest'
import { supportAgent } from '../examples/refund/agent.ts'
import { scriptedModel } from '../examples/refund/scripted-model.ts'

function conversation(runner?: Runner) {
  const options = { thread: memoryThread(), context: { pay: async () => ({ receipt: 'R-1' }) } }
  return (input) => run(supportAgent(runner), input, options)
}

test.each([
  ['Refund $40 for order A-17', 40],
  ['refund $15.5 for Order #A-17, please', 15.5],
  ['Order A-17 broke, I want $1,250.50.', 1250.5],
  ['Could you refund $ 0.99 for  order A-17?', 0.99],
])('the scripted model reads "%s"', async (message, dollars) => {
  expect((await conversation()(message)).pending).toMatchObject([{ input: { orderId: 'A-17', dollars } }])
})

const unclearAmounts = [
  '$40,50',
  '$1.250',
  '$1.250,50',
  '$1,2345',
  '$0,500',
  '$4 000',
  "$4'000",
  '$1e3',
  '$5k',
  '$5 million',
  '$0',
  '-$5',
  '$-5',
  '−$5',
  '- $5',
  'minus $5',
  '($5)',
  '$5-',
  'C$5',
  '$5 CAD',
  '€5',
  '$5-$10',
  '$5 or $10',
  '$5 and 50 cents',
  'half of $40',
  '$99999999999999999999',
]

test.each([
  ...unclearAmounts.map((amount) => `Refund ${amount} for order A-17`),
  'Refund $5 for order A-17 and B-2',
  'Refund $5 for order A-17/B-2',
  "Don't refund $5 for order A-17",
  'Has the $5 for order A-17 been paid?',
  'Refund order A-17',
])('the scripted model asks rather than guess at "%s"', async (message) => {
  const { pending, text } = await conversation()(message)
  expect(pending).toEqual([])
  expect(text).toContain('as in "Refund $40.50 for order A-17"')
})

test('the scripted model chats on while refunds wait, and reports each outcome once', async () => {
  const say = conversation()
  await say('Refund $40 for order A-17')
  expect((await say('Refund $40 for order A-17')).text).toMatch(/^That refund is waiting for a manager/)
  await say('Refund $5 for order B-2')
  const { text, pending } = await say('Thanks')
  expect([text, pending.length]).toEqual(['You are welcome.', 2])

  expect((await say(approve(pending[0].id, { input: { orderId: 'A-17', dollars: 30 } }))).text).toBe(
    'Order A-17, $40.00: The refund is paid. Receipt: R-1. A manager corrected the amount to $30.00.',
  )
  expect((await say(deny(pending[1].id, 'Too late'))).text).toBe(
    'Order B-2, $5.00: The refund did not go ahead. A manager denied it. Reason: Too late',
  )
})

test('the scripted model says that a refund is waiting, for as long as it is', async () => {
  const say = conversation()
  await say('Refund $40 for order A-17')
  await say('Refund $40 for order A-17')
  const { text, pending } = await say('How long will it take?')
  expect(text).toMatch(/^Your refund is waiting for a manager/)
  await say(approve(pending[0].id))
  expect((await say('Hello')).text).toMatch(/^Tell me the amount/)
})

test('the scripted model does not call a refund unpaid when billing fails after paying', async () => {
  const say = conversation(async (context) => {
    if (context.items.some((item) => item.type === 'tool_result' && item.toolName === 'refund')) throw new Error('Down')
    return scriptedModel(context)
  })
  const { pending } = await say('Refund $40 for order A-17')
  expect((await say(approve(pending[0].id))).text).toMatch(/^Billing did not report back/)
})

test('the scripted model says which is which when two refunds are decided together', async () => {
  const say = conversation()
  await say('Refund $40 for order A-17')
  await say('Refund $5 for order A-17')
  const { pending } = await say('Thanks')
  expect((await say([approve(pending[0].id), deny(pending[1].id)])).text).toBe(
    'Order A-17, $40.00: The refund is paid. Receipt: R-1. Order A-17, $5.00: The refund did not go ahead. A manager denied it.',
  )
})

test('"Never mind" withdraws the refund that it names, or else the latest', async () => {
  const say = conversation()
  for (const order of ['A-17', 'B-2', 'C-3']) await say(`Refund $40 for order ${order}`)
  const waitingAfter = async (message) => (await say(message)).pending.map(({ input }) => input.orderId)
  expect(await waitingAfter('Cancel order Z-9')).toEqual(['A-17', 'B-2', 'C-3'])
  expect(await waitingAfter('Cancel order A-17')).toEqual(['B-2', 'C-3'])
  expect(await waitingAfter('Never mind')).toEqual(['B-2'])
  expect((await say('never mind!')).text).toContain('I have withdrawn that request.')
})
