import { rawTool, tool } from 'pawl'
import * as v from 'valibot'
import { expect, test, vi } from 'vitest'

const loaded = vi.hoisted(() => vi.fn())
vi.mock('../../src/features/json-schema/evaluate.ts', (original) => {
  loaded()
  return original()
})

test('the JSON Schema validator loads only when a raw tool is first called', async () => {
  const common = { name: 'a', description: 'A.', execute: () => 'ran' }
  const raw = rawTool({ ...common, parameters: { type: 'object' } })
  await tool({ ...common, parameters: v.object({}) }).run({})
  expect(loaded).not.toHaveBeenCalled()
  await raw.run({})
  expect(loaded).toHaveBeenCalledOnce()
})
