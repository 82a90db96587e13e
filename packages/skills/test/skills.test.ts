import { asTool, ConfigError, createAgent, memoryThread, run } from 'pawl'
import { compaction } from 'pawl/plugins'
import { skills } from 'pawl/skills'
import { mockRunner } from 'pawl/testing'
import { describe, expect, test } from 'vitest'
import { calling, done, holds, largest, model, summariser, words } from '../../plugins/test/models.ts'
import { reloaded } from '../../plugins/test/restart.ts'

const file = (name, body = 'Body.', description = `About ${name}.`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n${body}\n`

const library = {
  './skills/refunds/SKILL.md': file('refunds', 'Check the order first.'),
  './skills/refunds/references/policy.md': 'Thirty days.',
  './skills/refunds/scripts/pay.js': 'throw new Error("ran")',
  './skills/refunds/assets/logo.png': 'PNG\0\0',
  './skills/refunds/.env': 'KEY=secret',
  './skills/refunds/vip/SKILL.md': file('vip'),
  './skills/refunds/vip/list.md': 'A secret list.',
  'skills\\shipping\\SKILL.md': file('shipping'),
  'skills\\shipping\\rates\\eu.md': 'Five euros.',
  './skills/README.md': 'A secret of no skill.',
}

async function load(files, input) {
  const runner = mockRunner().enqueueToolCall('load_skill', input).enqueueResponse(done)
  const { toolResults } = await run(createAgent({ runner, plugins: [skills(files)] }), 'Go')
  return { ...toolResults[0], first: runner.requests[0] }
}

test('200 skills add only their names and descriptions to the first request, in any order of files', async () => {
  const names = Array.from({ length: 200 }, (_, at) => `skill-${at}`)
  const entries = names.flatMap((name) => [
    [`${name}/SKILL.md`, file(name, words(900))],
    [`${name}/notes.md`, words(900)],
  ])
  const sent = async (files) => {
    const { instructions, items, tools } = (await load(Object.fromEntries(files), { name: 'skill-0' })).first
    return JSON.stringify({ instructions, items, tools })
  }
  const lines = names.slice(1).map((name) => `\\n- ${name}: About ${name}.`)
  const all = await sent(entries)
  expect(lines.reduce((rest, line) => rest.replace(line, ''), all)).toBe(await sent(entries.slice(0, 2)))
  expect(all).not.toContain('some words')
  expect(await sent(entries.toReversed())).toBe(all)
})

describe('load_skill', () => {
  test("gives a skill's text, and lists its own files", async () => {
    expect((await load(library, { name: 'refunds', file: null })).output).toBe(
      'Check the order first.\n\nFiles that load_skill can read, but not run: ' +
        'assets/logo.png, references/policy.md, scripts/pay.js',
    )
  })

  test.each([
    ['refunds', 'references/policy.md', 'Thirty days.'],
    ['refunds', './references\\policy.md', 'Thirty days.'],
    ['refunds', 'scripts/pay.js', 'throw new Error("ran")'],
    ['shipping', 'rates/eu.md', 'Five euros.'],
    ['vip', 'SKILL.md', expect.stringMatching(/^Body\./)],
  ])('of %s gives the file %s as text', async (name, file, text) => {
    expect((await load(library, { name, file })).output).toEqual(text)
  })

  test.each(['../README.md', '../shipping/SKILL.md', 'vip/list.md', '.env', '__proto__', 'assets/logo.png'])(
    'refuses the file %s',
    async (file) => {
      const { ok, error } = await load(library, { name: 'refunds', file })
      expect([ok, error]).toEqual([false, expect.stringMatching(/no such file|not text/)])
    },
  )

  test('refuses a name that no skill has', async () => {
    expect((await load(library, { name: 'constructor' })).error).toContain('No skill has that name')
  })
})

test.each([
  ['a BOM and CRLF', `\ufeff${file('a', 'Body.', 'Pays.').replaceAll('\n', '\r\n')}`, 'Pays.'],
  ['blank lines and spaces around its fences', '\n--- \nname: a\n\ndescription: Pays.\n---\t\nBody.', 'Pays.'],
  ['folded text', file('a', 'Body.', '>-\n  Pays\n  back: all.'), 'Pays back: all.'],
  ['literal text', file('a', 'Body.', '|\n  Pays\n  back.'), 'Pays back.'],
  ['quotes', file('a', 'Body.', '"Use when: \\"asked\\""'), 'Use when: "asked"'],
  ['unquoted colons', file('a', 'Body.', 'Use when: a "refund" is due:'), 'Use when: a "refund" is due:'],
  ['unquoted colons on a later line', file('a', 'Body.', 'Pays.\n  Use when: asked'), 'Pays. Use when: asked'],
  ['a number sign', file('a', 'Body.', 'Closes issue #12.'), 'Closes issue #12.'],
  ['a comment', file('a', 'Body.', 'Pays. # to do'), 'Pays.'],
  ['a number', file('a', 'Body.', '1.10'), '1.10'],
  [
    'other fields',
    file('a', 'Body.', 'Pays.\nmetadata:\n  version: 1\nallowed-tools: Bash(git:*)\nhint: [a] or b\ntags:\n- c'),
    'Pays.',
  ],
])('front matter with %s is read', async (_what, text, description) => {
  const { first, output } = await load({ 'a/SKILL.md': text }, { name: 'a' })
  expect([first.instructions.split('\n').at(-1), output]).toEqual([`- a: ${description}`, 'Body.'])
})

test.each([
  ['no front matter', '# Title', '"name" and "description" between'],
  ['front matter that never ends', '---\nname: a\ndescription: b\n', '"name" and "description" between'],
  ['empty front matter', '---\n---\n', '"name" is missing'],
  ['no description', '---\nname: a\n---\n', '"description" is missing'],
  ['an empty description', file('a', '', ''), '"description" must not be empty'],
  ['a list as its description', file('a', '', '[b]'), '"description" must be text'],
  ['a long description', file('a', '', 'x'.repeat(1025)), '"description" must have at most 1024'],
  ['a quote that is left open', file('a', '', '"Pays'), 'broken YAML in "description"'],
  ['two names', file('a', '', 'b\nname: c'), 'broken YAML in "name"'],
  ['an alias of nothing', file('a', '', '*Pays*'), 'broken YAML'],
  ['capitals in its name', file('A'), '"name" must be lowercase'],
  ['two hyphens in its name', file('a--b'), '"name" must be lowercase'],
  ["another name than its folder's", file('b'), `"name" is "b", but must be its folder's name, "a"`],
  ['another encoding', Buffer.from(file('a', 'Café'), 'latin1').toString(), 'Save it as UTF-8'],
  ['bytes in place of text', Buffer.from(file('a')), 'must be given as a string'],
])('a skill with %s gets an error that names its file and the fault', (_what, text, message) => {
  const create = () => skills({ 'a/SKILL.md': text })
  for (const expected of [ConfigError, '"a/SKILL.md"', message]) expect(create).toThrow(expected)
})

test.each([
  ['description:\n  Use when: asked', 'Use when: asked'],
  ['description:\u00a0Pays', 'Pays'],
  ['description: `pay` an order', '`pay` an order'],
  ['description: !Important for refunds', '!Important for refunds'],
  ['allowed-tools: [\n  Read,\n]\n"description": Pays', 'Pays'],
])('the front matter %j is read as its writer meant it', async (fields, description) => {
  const { first } = await load({ 'a/SKILL.md': `---\nname: a\n${fields}\n---\nBody.` }, { name: 'a' })
  expect(first.instructions.split('\n').at(-1)).toBe(`- a: ${description}`)
})

test('two skills of one name, or none at all, are refused', () => {
  expect(() => skills({ 'x/a/SKILL.md': file('a'), 'y/a/SKILL.md': file('a') })).toThrow(/"x\/a.*"y\/a.*"name"/)
  for (const files of [{}, undefined, './skills', { 'a.md': '' }]) expect(() => skills(files)).toThrow('no SKILL.md')
})

describe.each([
  ['before', (plugins) => plugins],
  ['after', (plugins) => plugins.toReversed()],
])('listed %s compaction', (_order, ordered) => {
  /** A model that loads the skill which a message names, and works for 30 steps on "Work". */
  function setUp(files) {
    let stepsLeft = 0
    const runner = model(({ items }, count) => {
      const [verb, name] = items.at(-1).content?.split(' ') ?? []
      if (verb === 'Load') return calling('load_skill', { name }, count)
      if (verb === 'Work') stepsLeft = 30
      return stepsLeft-- > 0 ? calling('look', {}, count) : 'Hi'
    })
    const writer = summariser()
    let thread = memoryThread()
    async function say(text) {
      const plugins = ordered([skills(files), compaction({ runner: writer, maxTokens: 3000 })])
      const tools = [{ name: 'look', execute: () => words(150) }]
      thread = await reloaded(thread)
      return run(createAgent({ runner, tools, plugins, maxToolIterations: 40 }), text, { thread })
    }
    return { runner, writer, say }
  }

  test('a loaded skill is in every later request once, across summaries and restarts', async () => {
    const { runner, writer, say } = setUp(library)
    await say('Load refunds')
    await say('Work')
    for (let turn = 0; turn < 25; turn++) await say(words(150))
    expect(writer.requests.length).toBeGreaterThan(3)
    const copies = runner.requests
      .slice(1)
      .map(({ items }) => JSON.stringify(items).split('Check the order').length - 1)
    expect(new Set(copies)).toEqual(new Set([1]))
    expect(largest(runner)).toBeLessThanOrEqual(3000)
  })

  test('the request after a summary has room for the skills that it restores', async () => {
    const { runner, say } = setUp({ 'big/SKILL.md': file('big', `${words(900)} The end.`) })
    await say('Load big')
    await say(words(900))
    await say('Work')
    // `largest` takes four bytes to a token, and the plugin at most three.
    expect(largest(runner)).toBeLessThanOrEqual(2300)
    expect(runner.requests.slice(1).filter((request) => !holds(request, 'The end.'))).toEqual([])
  })

  test('more loaded skills than fit do not end the thread', async () => {
    const names = ['a', 'b', 'c', 'd', 'e', 'f']
    const { runner, say } = setUp(Object.fromEntries(names.map((name) => [`${name}/SKILL.md`, file(name, words(600))])))
    for (const name of names) await say(`Load ${name}`)
    for (let turn = 0; turn < 12; turn++) expect((await say(words(150))).text).toBe('Hi')
    expect(largest(runner)).toBeLessThanOrEqual(3000)
  })
})

test("a sub-agent is not shown its parent's loaded skills", async () => {
  const inner = mockRunner().enqueueResponse(done)
  const runner = mockRunner().enqueueToolCall('load_skill', { name: 'refunds' })
  runner.enqueueToolCall('child', { input: 'Go' }).enqueueResponse(done)
  const tools = [asTool(createAgent({ runner: inner }), { name: 'child' })]
  await run(createAgent({ runner, tools, plugins: [skills(library)] }), 'Go')
  expect(inner.requests[0].items).toMatchObject([{ content: 'Go' }])
})
