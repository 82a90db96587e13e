import { memoryThread, PawlError, tool } from 'pawl'
import * as v from 'valibot'
import { expect, vi } from 'vitest'

export const say = (content) => ({ type: 'message', role: 'assistant', content })

export const call = (name, args = {}, id = name) => ({ type: 'tool_call', id, name, arguments: JSON.stringify(args) })

export const never = () => new Promise(() => {})

export const tick = () => new Promise((resolve) => setTimeout(resolve))

export function deferred() {
  let resolve
  const promise = new Promise((settle) => (resolve = settle))
  return { promise, resolve }
}

/** A tool that takes any object, with a spy as its `execute`. */
export function spyTool(name, options = {}, execute = () => `${name} ran`) {
  return tool({ name, parameters: v.looseObject({}), execute: vi.fn(execute), ...options })
}

/** Makes `steps[n]` the nth response since the user spoke, so that it works in any process. Then it says "done". */
export function scripted(...steps) {
  const runner = async (request) => {
    expectWellFormed(request.items)
    runner.requests.push(request)
    const turn = request.items.slice(request.items.findLastIndex((item) => item.role === 'user'))
    const taken = turn.filter((item, at) => item.type === 'tool_result' && turn[at - 1].type !== 'tool_result').length
    return { items: [steps[taken] ?? say('done')].flat(), usage: { inputTokens: 10, outputTokens: 1 } }
  }
  runner.requests = []
  return runner
}

export function expectWellFormed(items) {
  const due = []
  const seen = new Set()
  items.forEach((item, at) => {
    if (item.type === 'tool_result') return expect(item.toolCallId).toBe(due.shift())
    if (items[at - 1]?.type === 'tool_result' || item.role === 'user') expect(due).toEqual([])
    if (item.type !== 'tool_call') return
    expect(item.id && !seen.has(item.id)).toBeTruthy()
    seen.add(item.id)
    due.push(item.id)
  })
  expect(due).toEqual([])
}

export async function rejection(promise, type = PawlError) {
  const error = await promise.then(
    (result) => result,
    (thrown) => thrown,
  )
  expect(error).toBeInstanceOf(type)
  return error
}

export const codes = (result) => result.toolResults.map(({ code }) => code ?? 'ok')

/** The thread as another process would find it. */
export const reopen = async (thread) => memoryThread(JSON.parse(JSON.stringify(await thread.read())))

/** The thread as it would be found if its writer died now and its lease lapsed. */
export async function afterCrash(thread) {
  const entries = await thread.read()
  return memoryThread(entries.map((entry) => (entry.type === 'lease' ? { ...entry, until: 0 } : entry)))
}

export async function collect(events) {
  const all = []
  for await (const event of events) all.push(event)
  return all
}
