import { readdirSync, readFileSync } from 'node:fs'
import * as pawl from 'pawl'
import { expect, test } from 'vitest'
import { toolErrorCodes } from '../packages/core/src/define/contracts/items.ts'
import { compile } from './compile.ts'
import { brokenLinksIn } from './links.ts'
import { samplesIn } from './samples.ts'

const manual = readdirSync('docs')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`)
const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...manual]

test('every code sample compiles', () => {
  // A sample that names its file can be imported by the others of its page.
  const samples = pages.flatMap((path) =>
    samplesIn(path, 'ts|typescript').map(({ code, file }, n) => [`${path}.samples/${file ?? `${n + 1}.ts`}`, code]),
  )
  expect(samples.length).toBeGreaterThan(20)
  expect(compile(Object.fromEntries(samples)).errors).toBe('')
}, 180_000)

test('every link leads somewhere', () => {
  expect(pages.flatMap((path) => brokenLinksIn(path))).toEqual([])
})

test('the README lists every page', () => {
  expect(manual.filter((path) => !readFileSync('README.md', 'utf8').includes(`(${path})`))).toEqual([])
})

test('the page on errors names every error class and every code', () => {
  const source = readdirSync('packages')
    .flatMap((name) => readdirSync(`packages/${name}/src`, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(`${parentPath}/${name}`, 'utf8'))
    .join('\n')
  const codes = [...source.matchAll(/(?:\bcode(?::| =|: string =)|new Refusal\(\s*\d+,)\s+'(\w+)'/g)].map(
    ([, code]) => code,
  )
  const classes = Object.keys(pawl).filter((name) => /^[A-Z]\w*Error$/.test(name))
  expect(codes).toEqual(expect.arrayContaining(['internal', 'config', 'crashed', 'forbidden']))

  const page = readFileSync('docs/errors.md', 'utf8')
  expect([...classes, ...codes, ...toolErrorCodes].filter((name) => !page.includes(`\`${name}\``))).toEqual([])
})
