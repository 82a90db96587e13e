import fc from 'fast-check'
import { content, createAgent, memoryThread, readThread, regenerate, run, RunnerError, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { gemini } from 'pawl/gemini'
import { responses } from 'pawl/responses'
import { withRecovery } from 'pawl/runner-kit'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { everyRunner } from './every-runner.ts'
import { answer as geminiAnswer, refusal as geminiRefusal } from './gemini-support.ts'
import {
  apis,
  ask,
  assistant,
  blockStream,
  call,
  definition,
  failureOf,
  finishPart,
  modelOf,
  outputMessage,
  outputStream,
  refusing,
  replying,
  result,
  saved,
  user,
} from './support.ts'

const image = (name) => ({ type: 'image', url: `data:image/png;base64,${name}` })
const link = { type: 'image', url: 'https://files.test/LINK.png' }
const outputSchema = definition().function.parameters
const tools = [definition()]

describe.each(apis)('$name', ({ create, stream }) => {
  /** A server that refuses each request whose text matches `refused`. */
  function picky(refused, refusal, answer = 'ok') {
    const { fetch, requests } = replying(({ text }) => (refused.test(text) ? refusal() : stream({ text: answer })))
    const holding = (pattern) => requests.map(({ text }) => pattern.test(text))
    return { requests, holding, runner: () => create({ model: 'm', fetch, retries: 0 }) }
  }

  async function converse(server, messages) {
    const thread = memoryThread()
    // Each turn has a runner of its own, as it would in another process.
    const turns = []
    for (const message of messages) {
      turns.push(await run(createAgent({ runner: server.runner() }), message, { thread }).catch((error) => error))
    }
    return { thread, turns, codes: turns.map(({ code, warnings }) => code ?? `${warnings.map(({ code }) => code)}`) }
  }

  test.each([
    [400, 'Something is wrong'],
    [413, 'Request too large'],
    [403, 'You do not have permission to access the File abc or it may not exist.'],
    [404, 'No endpoints found that support image input'],
    [500, 'image input is not supported - hint: you may need to provide the mmproj'],
  ])('a file refused with %i "%s" fails its turn, and later turns go on without it', async (status, message) => {
    const server = picky(/BADD/, refusing(message, status))
    const { thread, turns, codes } = await converse(server, [user([image('BADD')]), 'And now?', 'And then?'])
    expect(turns[0].message).toContain(message)
    expect(codes).toEqual(['runner', 'file_left_out', 'file_left_out'])
    expect(server.holding(/could not be attached/).slice(-3)).toEqual([false, true, true])
    expect((await readThread(thread)).items[0].content).toEqual([image('BADD')])
  })

  test.each([
    [['EARL'], ['BADD'], ['LATE']],
    [['EARL', 'BADD', 'LATE'], []],
    [['BADD', 'EARL', 'BADDBADD', 'LATE'], []],
  ])('only the refused files go, of %j and those that follow', async (...messages) => {
    const server = picky(/BADD/, refusing('No'))
    await converse(
      server,
      messages.map((names) => (names[0] ? user(names.map(image)) : 'Well?')),
    )
    expect(server.requests.at(-1).text.match(/EARL|BADD|LATE/g)).toEqual(['EARL', 'LATE'])
  })

  test.each([
    { message: 'Timeout while downloading https://files.test/LINK.png.', param: 'url' },
    { message: 'Something went wrong' },
    { message: 'The request body did not finish arriving in time.', details: { error_code: 'request_body_timeout' } },
  ])('a refusal that passes changes nothing: $message', async (error) => {
    const refusal = () => Response.json({ error }, { status: 400, headers: { 'retry-after': '0' } })
    const { fetch, requests } = replying(refusal, stream({ text: 'ok' }))
    const { warnings } = await run(createAgent({ runner: create({ model: 'm', fetch }) }), user([link]))
    expect([warnings, requests[1].text]).toEqual([[], requests[0].text])
  })

  test("a steering message's file is the turn's own too", async () => {
    const [first, steering] = [user('Hi'), user([image('BADD')])]
    const server = picky(/BADD/, refusing('No'))
    await failureOf(ask(server.runner(), { items: [first, steering, user('Also')], input: [first, steering] }))
    expect(server.holding(/BADD/)).toEqual([true, true])
  })

  test('of too many screenshots the oldest go, even if all look alike', async () => {
    let shots = 0
    const { fetch, requests } = replying(({ text }) => {
      if (text.split('SHOT').length > 4)
        return refusing('Image dimensions exceed max allowed size for many-image requests')()
      return stream(shots < 6 ? { calls: [{ id: `c${shots}`, name: 'shoot', pieces: ['{}'] }] } : { text: 'ok' })
    })
    const shoot = tool({
      name: 'shoot',
      execute: () => content([{ type: 'text', text: `#${++shots}` }, image('SHOT')]),
    })
    await run(createAgent({ runner: create({ model: 'm', fetch }), tools: [shoot] }), 'Go')
    expect(requests.at(-1).text.match(/SHOT|could not/g)).toEqual([
      'could not',
      'could not',
      'could not',
      'SHOT',
      'SHOT',
      'SHOT',
    ])
  })

  test('a temperature that thinking rules out goes, for that agent alone and with a warning each time', async () => {
    const server = picky(
      /effort.*temperature|temperature.*effort/,
      refusing('`temperature` may only be set to 1 when thinking is enabled.'),
    )
    const runner = server.runner()
    const both = { reasoningEffort: 'high', temperature: 0 }
    const warned = []
    for (const settings of [both, both, { reasoningEffort: 'high' }, { temperature: 0 }]) {
      warned.push(
        (await run(createAgent({ runner, ...settings }), 'Hi')).warnings.map(({ message }) => message.split(' ')[0]),
      )
    }
    expect(warned).toEqual([['temperature'], ['temperature'], [], []])
    expect(server.holding(/effort/)).toEqual([true, true, true, true, false])
    expect(server.holding(/temperature/)).toEqual([true, false, false, false, true])
  })

  test('an empty balance is a quota, and no reason to blame the history', async () => {
    const server = picky(/./, refusing('Your credit balance is too low to access the Anthropic API.'))
    const { turns } = await converse(server, [user([image('GOOD')]), 'Hello?', 'Anyone?'])
    expect([turns.map(({ kind }) => kind), server.requests.length]).toEqual([['quota', 'quota', 'quota'], 3])
  })

  test('when media add up to too much, the old goes and the new stays', async () => {
    const server = picky(/EARL.*LATE/, refusing('Request too large', 413))
    await converse(server, [user([image('EARL')]), user([image('LATE')]), 'And now?'])
    expect(server.requests.map(({ text }) => `${text.match(/EARL|LATE/g)}`)).toEqual([
      'EARL',
      'EARL,LATE',
      'LATE',
      'LATE',
    ])
  })

  test('a link that has expired is given up, and a new image is not', async () => {
    const server = picky(/"[^ "]*LINK/, refusing('Unable to download the file. Please verify the URL.'))
    await ask(server.runner(), { items: [user([link]), assistant('Seen'), user([image('GOOD')])] })
    expect(server.holding(/GOOD/)).toEqual([true, true, true])
  })

  test('old media goes, and the new stays, if the new was not at fault', async () => {
    const server = picky(/BADD/, refusing('No'))
    await ask(server.runner(), {
      items: [user([image('BADD')]), user('Look'), call('a'), result('a', content([image('GOOD')]))],
    })
    expect(server.requests.at(-1).text.match(/BADD|GOOD/g)).toEqual(['GOOD'])
  })

  test('a temperature that is out of range is an error, and nothing is given up for it', async () => {
    const server = picky(/./, refusing('temperature: range: 0..1'))
    const context = {
      items: [user([image('GOOD')]), user('Well?')],
      params: { temperature: 9, reasoningEffort: 'low' },
    }
    expect((await failureOf(ask(server.runner(), context))).status).toBe(400)
    expect(server.requests).toHaveLength(1)
  })

  test('a repair that did not help is neither sent with the one that did nor remembered', async () => {
    const server = picky(/json_schema/, refusing('Schema is too complex for compilation.'), '{}')
    const runner = server.runner()
    const strict = [definition('look', { strict: true })]
    for (const params of [{ outputSchema }, {}]) await ask(runner, { tools: strict, params })
    expect(server.requests.slice(-2).map(({ body }) => JSON.stringify(body.tools).includes('"strict":true'))).toEqual([
      true,
      true,
    ])
  })

  test.each([
    [401, 'Invalid key for image input'],
    [403, 'You do not have access to this model'],
    [403, 'Access denied. See the documentation, or ask for a provisioned account immediately.'],
    [403, 'Invalid API key. Check your .env file.'],
    [400, 'API key not valid for access to this file.'],
    [404, 'No such model'],
    [429, 'Too many images to process'],
    [503, 'Overloaded'],
    [400, 'prompt is too long'],
  ])('%i "%s" is no reason to weaken a request', async (status, message) => {
    const server = picky(/./, refusing(message, status))
    const context = { items: [user([image('GOOD')])], tools, params: { toolChoice: 'required', outputSchema } }
    await failureOf(ask(server.runner(), context))
    expect(server.requests).toHaveLength(1)
  })

  test.each(['required', { name: 'look' }])(
    'the refused choice %j is left to the core from then on',
    async (toolChoice) => {
      const forced = /"tool_choice":(?!"auto"|\{"type":"auto")/
      const server = picky(forced, refusing('tool_choice: type "tool" and "any" are not supported for this model.'))
      const runner = server.runner()
      for (const model of ['m', 'm', 'other']) await ask(runner, { tools, params: { toolChoice, model } })
      expect(server.holding(forced)).toEqual([true, false, false, true, false])
    },
  )

  test('an output schema that is too complex goes in the prompt, and a simpler one is still enforced', async () => {
    const server = picky(/json_schema.*"q"/, refusing('Schema is too complex for compilation.'), '{"q":"x"}')
    const runner = server.runner()
    const simple = { type: 'object', properties: { n: { type: 'number' } } }
    for (const schema of [outputSchema, saved(outputSchema), simple])
      await ask(runner, { params: { outputSchema: schema } })
    expect(server.holding(/json_schema/)).toEqual([true, false, false, true])
    expect(server.holding(/JSON Schema/)).toEqual([false, true, true, false])
  })

  test('too many strict tools are sent as ordinary ones', async () => {
    const server = picky(/"strict":true/, refusing('Too many strict tools (21).'))
    await ask(server.runner(), { tools: [definition('look', { strict: true })] })
    expect(server.holding(/"look"/)).toEqual([true, true])
  })

  test('a pattern that the provider cannot compile is left out', async () => {
    const parameters = { type: 'object', properties: { pattern: { type: 'string', pattern: '^(?!x)' } } }
    const server = picky(/\(\?!x/, refusing('regex lookaround is not supported'))
    await ask(server.runner(), { tools: [definition('look', { parameters })] })
    expect(server.requests[1].text).toContain('"pattern":{"type":"string"}')
  })

  test.each([
    [/"max"/, ['max', 'high', 'high']],
    [/effort/, ['max', 'high', undefined, undefined]],
  ])('an effort refused as %s gives way to the nearest that works', async (refused, sent) => {
    const server = picky(refused, refusing('This model does not support that effort.'))
    const runner = server.runner()
    for (let count = 0; count < 2; count++) await ask(runner, { params: { reasoningEffort: 'max' } })
    expect(server.requests.map(({ text }) => /effort":"(\w+)/.exec(text)?.[1])).toEqual(sent)
  })
})

describe("Gemini's 403", () => {
  const upload = (name) => user([{ type: 'file', url: `https://files.test/${name}`, mediaType: 'application/pdf' }])
  const denied = (message) => geminiRefusal(message, 403, { status: 'PERMISSION_DENIED' })
  const fileIsGone = denied('You do not have permission to access the File abc or it may not exist.')
  const filesIn = ({ text }) => `${text.match(/(?<=fileUri":"https:..files.test.)\w+/g) ?? ''}`

  test.each([['has expired', 'old', ['old', 'old,new', 'old,new', 'new', 'new']]])(
    'for a file that %s costs the thread only that file',
    async (_why, gone, sent) => {
      const ok = geminiAnswer({ text: 'ok' })
      const { fetch, requests } = replying(ok, (request) => (filesIn(request).includes(gone) ? fileIsGone() : ok))
      const thread = memoryThread()
      for (const message of [upload('old'), upload('new'), 'And now?']) {
        await run(createAgent({ runner: gemini({ model: 'm', fetch }) }), message, { thread })
      }
      expect(requests.map(filesIn)).toEqual(sent)
    },
  )

  test.each([
    'The caller does not have permission',
    'Your API key was reported as leaked. Please use another API key.',
  ])('"%s" fails after one request', async (message) => {
    const { fetch, requests } = replying(denied(message))
    const error = await failureOf(run(createAgent({ runner: gemini({ model: 'm', fetch }) }), upload('new')))
    expect(error).toMatchObject({ kind: 'auth', status: 403 })
    expect(requests).toHaveLength(1)
  })
})

test('encrypted reasoning that is refused is not sent again, but later reasoning is', async () => {
  const turn = (secret) =>
    outputStream([
      { type: 'reasoning', id: `rs_${secret}`, summary: [], encrypted_content: secret },
      { type: 'web_search_call', id: `ws_${secret}`, status: 'completed' },
      outputMessage('ok', { id: `msg_${secret}` }),
    ])
  const refusal = refusing('The encrypted content could not be verified. (invalid_encrypted_content)')
  const { fetch, requests } = replying(turn('OLD'), ({ text }) => (text.includes('OLD') ? refusal() : turn('NEW')))
  const thread = memoryThread()
  for (const message of 'abc') await run(createAgent({ runner: responses({ model: 'm', fetch }) }), message, { thread })
  expect(requests.map(({ text }) => /OLD|NEW/.exec(text)?.[0])).toEqual([undefined, 'OLD', undefined, 'NEW'])
})

test("Claude's bound thinking is left out through aiSdk() too", async () => {
  const thought = { type: 'reasoning-delta', id: '0', delta: 'Hm', providerMetadata: { anthropic: { signature: 's' } } }
  const answer = [{ type: 'text-delta', id: '1', delta: 'Hi' }, finishPart()]
  const error = { type: 'invalid_request_error', message: 'The block is bound to a different conversation.' }
  const model = modelOf([[thought, ...answer], [{ type: 'error', error }], answer])
  const thread = memoryThread()
  for (const message of 'abc') await run(createAgent({ runner: aiSdk(model) }), message, { thread })
  expect(model.calls.map(({ prompt }) => JSON.stringify(prompt).includes('"reasoning"'))).toEqual([
    false,
    true,
    false,
    false,
  ])
})

test.each([
  [400, 'Container not found'],
  [500, 'Internal server error'],
])("Claude's container goes back on later turns, until it is refused with %i", async (status, message) => {
  const plain = blockStream([{ type: 'text', text: 'ok' }])
  const first = saved(plain)
  first.at(-2).delta.container = { id: 'box' }
  const { fetch, requests } = replying(first, plain, ({ body }) =>
    body.container ? refusing(message, status)() : plain,
  )
  const thread = memoryThread()
  for (const text of 'abcd')
    await run(createAgent({ runner: anthropic({ model: 'm', fetch, retries: 0 }) }), text, { thread })
  expect(requests.map(({ body }) => body.container)).toEqual([
    undefined,
    'box',
    'box',
    ...(status === 500 ? ['box'] : []),
    undefined,
    undefined,
  ])
})

test('a chat template that wants the user first, and no later system message, gets that', async () => {
  const refusal = refusing('Jinja Exception: System message must be at the beginning.', 500)
  const { fetch, requests } = replying(refusal, apis[0].stream({ text: 'ok' }))
  const items = [assistant('Welcome'), { type: 'message', role: 'system', content: 'Note' }, user('Hi')]
  await ask(chat({ model: 'm', fetch, retries: 0 }), { instructions: 'Be brief.', items })
  expect(requests[1].body.messages.map(({ role }) => role)).toEqual(['system', 'user', 'assistant', 'user'])
})

test('a template that wants an answer between a result and a message gets one, under any name', async () => {
  const roles = ({ body }) => body.messages.map(({ role }) => role).join()
  const { fetch, requests } = replying((request) =>
    roles(request).includes('tool,user')
      ? refusing('Template error: roles must alternate.', 500)()
      : apis[0].stream({ text: 'ok' }),
  )
  const items = [user('Book it'), call('a'), result('a'), user('Never mind')]
  await ask(chat({ model: 'alias', fetch, retries: 0 }), { items })
  expect(roles(requests.at(-1))).toBe('user,assistant,tool,assistant,user')
})

test("a thread goes on after OpenAI's code container has expired", async () => {
  const ran = { type: 'code_interpreter_call', id: 'ci_1', status: 'completed', container_id: 'cntr_1', code: '1+1' }
  const annotations = [{ type: 'container_file_citation', container_id: 'cntr_1', file_id: 'f', filename: 'a.csv' }]
  const first = outputStream([ran, outputMessage('', { content: [{ text: 'It is 2.', annotations }] })])
  const { fetch, requests } = replying(first, ({ text }) =>
    text.includes('cntr_1') ? refusing('Container is expired.')() : outputStream([outputMessage('ok')]),
  )
  const agent = createAgent({ runner: responses({ model: 'm', fetch }) })
  const { thread } = await run(agent, 'Add')
  expect((await run(agent, 'Again?', { thread })).warnings).toMatchObject([{ code: 'container_left_out' }])
  expect(requests.at(-1).text).toContain('It is 2.')
})

test('a model that refuses `include` is not sent it again', async () => {
  const error = { message: 'Encrypted content is not supported with this model.', param: 'include' }
  const { fetch, requests } = replying(({ body }) =>
    body.include ? Response.json({ error }, { status: 400 }) : outputStream([outputMessage('ok')]),
  )
  const agent = createAgent({ runner: responses({ model: 'm', fetch }) })
  for (const text of 'ab') expect((await run(agent, text)).warnings).toMatchObject([{ code: 'setting_changed' }])
  expect(requests.map(({ body }) => 'include' in body)).toEqual([true, false, false])
})

test("no user's content or passing refusal changes another thread's request, and every change has a warning", async () => {
  const word = fc.constantFrom(
    'budget',
    'district',
    'db-schema',
    'reasoning effort',
    'thinking',
    'strict',
    'tool_choice',
    'temperature',
    'X-Amz-Signature',
    'pattern',
    'roles',
    'include',
    'prompt_cache_key',
    'response_format',
  )
  const wording = fc.constantFrom(
    ({ url }) => `Error while downloading ${url}.`,
    ({ url }) => `Invalid image: '${url}'`,
    ({ filename }) => `The file ${filename} is corrupt.`,
    ({ text }) => `Content "${text}" was flagged.`,
    ({ text }) => `messages.0.content: cannot accept ${text}`,
    ({ text }) => `Rejected: ${text}`,
  )
  const refusal = fc.record({
    wording,
    param: fc.constantFrom(undefined, 'url', 'input[0].content'),
    times: fc.constantFrom(1, Infinity),
  })
  const settingsIn = ({ messages, input, contents, prompt, ...settings }) => settings
  const output = v.object({ q: v.string() })
  const look = tool({
    name: 'look',
    strict: true,
    parameters: v.object({ q: v.pipe(v.string(), v.regex(/^a/)) }),
    execute: () => 1,
  })

  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...everyRunner),
      word,
      refusal,
      async ({ create, say }, name, { wording, param, times }) => {
        const said = {
          url: `https://files.test/${encodeURIComponent(name)}.png`,
          filename: `${name}.png`,
          text: `my ${name}`,
        }
        let refusals = 0
        const { fetch, requests } = replying(({ text }) =>
          text.includes(`"${said.url}"`) && refusals++ < times
            ? Response.json({ error: { message: wording(said), param } }, { status: 400 })
            : say('{"q":"a"}'),
        )
        const settings = {
          reasoningEffort: 'high',
          temperature: 1,
          dynamicParams: () => ({ toolChoice: { allow: ['look'] } }),
        }
        const agent = createAgent({
          runner: create({ model: 'm', fetch, retries: 0 }),
          tools: [look],
          output,
          ...settings,
        })
        const otherThread = async () => (await run(agent, 'Hi'), requests.at(-1).text)

        const before = await otherThread()
        const thread = memoryThread()
        const own = user([
          { type: 'text', text: said.text },
          { type: 'image', url: said.url, filename: said.filename },
        ])
        for (const message of [own, 'Well?', 'And?']) {
          const asked = requests.length
          const turn = await run(agent, message, { thread }).catch(() => undefined)
          if (message === own) for (const { text } of requests.slice(asked)) expect(text).toContain(`"${said.url}"`)
          if (message === own && !turn) continue
          expect(settingsIn(requests.at(-1).body)).toEqual(settingsIn(JSON.parse(before)))
          const isWhole = requests.at(-1).text.includes(`"${said.url}"`)
          expect([isWhole, turn.warnings.map(({ code }) => code)]).toEqual(
            times === 1 ? [true, []] : [false, ['file_left_out']],
          )
        }
        expect(await otherThread()).toBe(before)
      },
    ),
    { seed: 28, numRuns: 200 },
  )
})

describe.each(everyRunner)('on $name', ({ create, say }) => {
  function serving(refuse, settings) {
    const { fetch, requests } = replying(({ text }) => refuse(text)?.() ?? say('ok'))
    const agent = createAgent({ runner: create({ model: 'm', fetch, retries: 0 }), ...settings })
    return { agent, thread: memoryThread(), requests, last: () => requests.at(-1).text }
  }
  const refusingIf = (isRefused, ...refusal) => (isRefused ? refusing(...refusal) : undefined)

  test.each([0, 1])('a new answer is never to a message without its file, after %i good answers', async (answers) => {
    const { agent, thread, requests } = serving((text) =>
      refusingIf(/BADD/.test(text) && requests.length > answers, 'Bad image'),
    )
    await run(agent, user([image('BADD')]), { thread }).catch(() => {})
    for (const _try of 'ab') await expect(run(agent, regenerate(), { thread })).rejects.toThrow('Bad image')
    expect((await run(agent, 'Well?', { thread })).status).toBe('done')
  })

  test.each([
    ['beside a file', 'Reasoning is not supported with image input.', [image('MINE')]],
    ['in words of the thread', 'Flagged: MINE thinking', 'MINE thinking'],
  ])('a setting that is refused %s goes for that thread alone', async (_how, message, said) => {
    const { agent, thread, requests, last } = serving(
      (text) => refusingIf(/MINE/.test(text) && /high/i.test(text), message),
      { reasoningEffort: 'high' },
    )
    await run(agent, user(said), { thread })
    const asked = requests.length
    expect((await run(agent, 'More', { thread })).warnings).toMatchObject([{ code: 'setting_changed' }])
    expect(requests.length).toBe(asked + 1)
    expect([(await run(agent, 'Hi')).warnings, last()]).toEqual([[], expect.stringMatching(/high/i)])
  })

  test.each([
    'too much media: 0 document pages + 4 images > 3',
    'Total number of images exceeds the maximum allowed of 3.',
    'Request payload size exceeds the limit: 20971520 bytes.',
    'No',
  ])('the oldest image goes when one too many is refused with "%s"', async (message) => {
    const { agent, thread, last } = serving((text) => refusingIf(text.split('PIC').length > 4, message))
    for (const count of '12345') await run(agent, user([image(`PIC${count}`)]), { thread })
    expect(last().match(/PIC\d/g)).toEqual(['PIC3', 'PIC4', 'PIC5'])
  })

  test("a link's name does not pass for a bad key", async () => {
    const url = 'https://files.test/invalid-api-key.png'
    const { agent, thread } = serving((text) =>
      refusingIf(text.includes(`"${url}"`), `Error while downloading ${url}.`),
    )
    expect((await failureOf(run(agent, user([{ ...link, url }]), { thread }))).kind).toBe('invalid_request')
    expect((await run(agent, 'Well?', { thread })).status).toBe('done')
  })

  test.each([
    { message: 'Billing hard limit has been reached', code: 'billing_hard_limit_reached' },
    { message: 'AnthropicException - Your credit balance is too low to access the Anthropic API.' },
  ])('"$message" is a quota', async (error) => {
    const { agent, requests } = serving(() => () => Response.json({ error }, { status: 400 }))
    expect([(await failureOf(run(agent, 'Hi'))).kind, requests.length]).toEqual(['quota', 1])
  })

  test.each([[''], [[{ type: 'text', text: '' }]]])('a message of data and %j is not sent blank', async (content) => {
    const { agent, thread, last } = serving(() => undefined)
    for (const _turn of 'ab') {
      await run(agent, { ...user(content), data: [{ name: 'cart', data: 1 }] }, { thread })
      expect(last()).not.toMatch(/"(text|content|input|prompt)":(""|\[\])/)
    }
  })

  test.each(['[THINK]Hm[/THINK]', '<reasoning>{Hm}</reasoning>'])(
    'a typed answer is read after %s',
    async (thought) => {
      const runner = create({ model: 'm', fetch: replying(() => say(`${thought}{"q":"a"}`)).fetch })
      expect((await run(createAgent({ runner, output: v.object({ q: v.string() }) }), 'Hi')).output).toEqual({ q: 'a' })
    },
  )
})

test("a step's top_p that thinking rules out goes, and no thinking does", async () => {
  const refusal = refusing('`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled.')
  const { fetch, requests } = replying(({ body }) =>
    body.top_p && body.thinking ? refusal() : apis[2].stream({ text: 'ok' }),
  )
  const settings = { runner: anthropic({ model: 'm', fetch }), reasoningEffort: 'high' }
  const { warnings } = await run(createAgent({ ...settings, dynamicParams: () => ({ body: { top_p: 0.5 } }) }), 'Hi')
  await run(createAgent(settings), 'Hi')
  expect(warnings).toMatchObject([{ message: expect.stringContaining('top_p') }])
  expect(requests.map(({ body }) => body.thinking?.type)).toEqual(['adaptive', 'adaptive', 'adaptive'])
})

test('a server that does not know the cache key is not sent it again', async () => {
  const { fetch, requests } = replying(
    refusing('Unrecognized argument: prompt_cache_key'),
    apis[0].stream({ text: 'ok' }),
  )
  const runner = chat({ model: 'm', fetch })
  for (const threadId of 'ab') await ask(runner, { threadId })
  expect(requests.map(({ body }) => 'prompt_cache_key' in body)).toEqual([true, false, false])
})

test('nothing is tried again once output has reached the caller', async () => {
  let calls = 0
  const runner = withRecovery(async ({ emit }) => {
    calls++
    emit({ type: 'text.delta', delta: 'Hi' })
    throw new RunnerError('Bad image', { kind: 'invalid_request' })
  }, 'own')
  await failureOf(ask(runner, { items: [user([image('BADD')])] }))
  expect(calls).toBe(1)
})
