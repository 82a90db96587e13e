import { type } from 'arktype'
import { rawTool, tool } from 'pawl'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'

const check = (parameters, value) => tool({ name: 'save', parameters, execute: () => 'ran' }).run(value)
const list = (length, make) => Array.from({ length }, (_, index) => make(index))

describe.each([
  ['Valibot', v.object({ ids: v.array(v.string()) })],
  ['Zod', z.object({ ids: z.array(z.string()) })],
  ['ArkType', type({ ids: 'string[]' })],
])('%s', (_name, schema) => {
  test('a small value has all its issues told', async () => {
    await expect(check(schema, { ids: [1, 'a', 2] })).rejects.toThrow(/ids\.0: .*; ids\.2: /)
  })

  test('one wrong item in a large value is found', async () => {
    const ids = list(8000, (index) => (index === 7777 ? 1 : 'a'))
    await expect(check(schema, { ids })).rejects.toThrow(/invalid\. ids\.7777: .*string/)
  })
})

test('a flood of wrong items is refused before the rest are looked at, under their true indexes', async () => {
  let looked = 0
  const schema = z.object({ pages: z.array(z.array(z.number().refine((id) => (looked++, id < 1500), 'Too high'))) })
  const pages = [[], list(200_000, (index) => index)]
  await expect(check(schema, { pages })).rejects.toThrow('invalid. pages.1.1500: Too high; pages.1.1501: ')
  expect(looked).toBeLessThan(60_000)
})

describe('a large value that fits is never refused for how it was cut', () => {
  const numbers = list(60_000, (index) => index)

  test.each([
    ['a minimum length', z.array(z.number()).min(60_000), numbers],
    ['a tuple', v.tuple([v.array(v.string()), v.array(v.number())]), [[], numbers]],
    [
      'a union',
      z.union(
        [z.array(z.string()), z.number().array()].map((data) => z.object({ by: z.object({ a: z.null() }), data })),
      ),
      { by: { a: null }, data: numbers },
    ],
    ['a check that throws on a part', z.array(z.number()).refine((all) => all[59_999].toFixed()), numbers],
  ])('%s', async (_name, schema, value) => {
    expect(await check(schema, value)).toBe('ran')
  })

  test('a cycle that the schema strips', async () => {
    const node: any = { id: 1 }
    node.self = node
    expect(await check(v.object({ id: v.number() }), node)).toBe('ran')
  })

  test.each([v.array(v.pipe(v.number(), v.transform(String))), z.array(z.number().transform(String))])(
    'the tool gets the transformed whole (%#)',
    async (parameters) => {
      const echo = tool({ name: 'echo', parameters, execute: (input) => input })
      expect(await echo.run(numbers.slice(0, 6000))).toEqual(numbers.slice(0, 6000).map(String))
    },
  )
})

describe('patterns on long texts', () => {
  const base64 = `${'QUJD'.repeat(1_000_000)}QQ==`
  const matching = (pattern, text) => rawTool({ name: 'raw', parameters: { pattern }, execute: () => 'ran' }).run(text)

  // Pawl's own matcher would run out of steps on each of these.
  test.each([
    ['^[A-Za-z0-9+/]*={0,2}$', base64],
    ['^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$', base64],
    ['^data:image/(png|jpeg);base64,[\\w+/]+=*$', `data:image/png;base64,${base64}`],
    ['^(?!\\s*$)[^<>]+$', base64],
    ['^\\w+(-\\w+)*$', 'abcdefg-'.repeat(500_000) + 'z'],
    ['^(.|\\n)*$', base64],
    ['^[\\s\\S]*$', '语'.repeat(7_000_000)],
    ['^\\p{L}+$', '语'.repeat(4_000_000)],
    ['[A-Z]+', base64],
  ])('/%s/ takes megabytes', async (pattern, text) => {
    expect(await matching(pattern, text)).toBe('ran')
  })

  test('a text that is too long even for the built-in engine is refused as that', async () => {
    await expect(matching('^\\p{L}+$', '语'.repeat(12_000_000))).rejects.toThrow('too long to match')
  })

  test('one wrong character at the end of 4 MB is found', async () => {
    await expect(matching('^[A-Za-z0-9+/]*={0,2}$', `${base64}!`)).rejects.toThrow('must match')
  })

  test.each([
    '^(a+)+$',
    '^(a|aa)+$',
    '^(a|\\w)*$',
    '^(é|\\p{L}|a|.)*$',
    '^(a?){40}a{40}$',
    `^${'(|)'.repeat(40)}[]`,
    `^${'a?'.repeat(40)}$`,
    '^a*a*a*$',
    '^a*b?a*$',
    '^(a*\\B)*$',
    '^(?:(?=a*!)a)*$',
    '^(?=(a+)+$)',
    '(?<=^(a+)+b)',
    '(a+){20}b',
    'a+$',
    '^a*$|a*b',
  ])('/%s/, which can backtrack badly, is kept from the built-in engine', async (pattern) => {
    const original = RegExp.prototype.test
    const given: string[] = []
    RegExp.prototype.test = function (text) {
      if (this.source !== pattern) return original.call(this, text)
      given.push(pattern)
      return false
    }
    try {
      await matching(pattern, `${'a'.repeat(600)}!`).catch((error) => expect(error.message).toContain('must match'))
    } finally {
      RegExp.prototype.test = original
    }
    expect(given).toEqual([])
  })
})
