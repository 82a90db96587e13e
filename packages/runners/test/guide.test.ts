import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createAgent, run, tool } from 'pawl'
import * as v from 'valibot'
import { expect, onTestFinished, test } from 'vitest'
import { text } from 'node:stream/consumers'
import { serve, sse } from './support.ts'

async function importExample() {
  const guide = readFileSync(new URL('../../../docs/custom-runners.md', import.meta.url), 'utf8')
  const folder = mkdtempSync(join(tmpdir(), 'pawl-guide-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(
    join(folder, 'acme.ts'),
    guide.split(/```(?:ts\n)?/).find((block) => block.includes('function acme')),
  )
  return { ...(await import(join(folder, 'acme.ts'))), events: /```text\n(.*?)```/s.exec(guide)[1] }
}

test("the guide's runner completes a tool turn on the guide's events", async () => {
  const { acme, events } = await importExample()
  const url = await serve(async (request, response) => {
    const { history, tools } = JSON.parse(await text(request))
    const last = history.at(-1)
    response.end(last.resultOf ? sse([{ text: `${tools[0].name}: ${last.content}` }, { end: {} }]) : events)
  })
  const weather = tool({
    name: 'get_weather',
    parameters: v.object({ city: v.string() }),
    execute: ({ city }) => `Sun in ${city}`,
  })
  const result = await run(createAgent({ runner: acme(url, 'key'), tools: [weather] }), 'Weather?')
  expect(result).toMatchObject({ text: 'get_weather: Sun in Oran', usage: { inputTokens: 52, modelCalls: 2 } })
})
