import { expect, test } from 'vitest'
import { compile } from './compile.ts'

function agentWith(count) {
  const names = Array.from({ length: count }, (_, n) => `t${n}`)
  const tools = names.map(
    (name, n) => `const ${name} = tool({
      name: '${name}',
      parameters: v.object({ ${name}: v.string(), limit: v.optional(v.number()) }),
      execute: (input, ctx: ToolContext<{ service${n % 10}: string }>) => ({ ${name}: [input.${name}], at: new Date() }),
    })`,
  )
  return `
    import { createAgent, resultsOf, run, tool, type Runner, type ToolContext } from 'pawl'
    import * as v from 'valibot'
    declare const runner: Runner
    ${tools.join('\n')}
    const agent = createAgent({ runner, tools: [${names}] })
    const context = { ${names.slice(0, 10).map((_, n) => `service${n}: ''`)} }
    const found: string[] | undefined = resultsOf(await run(agent, 'go', { context }), t7)[0]?.output?.t7
    // @ts-expect-error: most of the context is missing
    await run(agent, 'go', { context: { service0: '' } })`
}

// Counted in type instantiations, which unlike time do not depend on the machine.
test('100 typed tools in one agent compile, at a cost in proportion to their number', () => {
  const [half, whole] = [50, 100].map((count) => compile({ 'test/sample.ts': agentWith(count) }))
  expect(whole.errors).toBe('')
  expect(whole.instantiations).toBeLessThan(2.1 * half.instantiations)
  expect(whole.instantiations).toBeLessThan(250_000)
})
