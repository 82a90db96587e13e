import { createHash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'

const digestOf = (path) => createHash('sha256').update(readFileSync(path)).digest('hex')
const digestsIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, digestOf(`${folder}/${name}`)]))
const remedy = 'This stands for what users already have. Restore it, and mend the change that made it fail'

test('the threads stored by the release are unedited', () => {
  expect(digestsIn('packages/core/test/fixtures/v1'), remedy).toEqual({
    'crashed-in-tool.json': '9f26495dcd81af2b004d06f2e2c1b77fd14d1ba0a54826bed1a554a4e8cf63f9',
    'finished.json': '4fc785b93296bf75e65daeaa431777f6c11b851f783bdff37a72778d74732241',
    'paused-in-sub-agent.json': '774fafe2d891f26eb2bdf2ca654d52c82c5c6a23988f3ca94e313551915ea56f',
    'paused-on-step-tool.json': '0e6b65d492e983c60027bd1e3ee2fcf62d7b362ffeca070d48107b280ed10679',
  })
})

test('the sample threads of format version 2 are unedited', () => {
  expect(digestsIn('packages/core/test/fixtures/v2'), remedy).toEqual({
    'asleep-in-durable-tool.json': '58ed66aca9d97a70a14366ec45de53c9c5b3ecfa68d18aa4b4a9b2340227dbcf',
    'background.json': '8a9fb888a3d32529ec77318ba2c4409b57c5c746e36e62f10e89e765abc5c078',
    'handed-over.json': 'f0729869d7f55ab92395fd11e3eb750adb71df91ddc76d95fa870db34864164b',
    'inbox.json': '9c6a33fc8227e655625eb127948b4b3f4319a2c3c1de8b068a624c39b605e24e',
    'steered-and-cancelled.json': 'e38340f2ae620f534e7d28e2afde53e5fa539f395d025d51e9bc23a7df36f45b',
    'sub-agent-histories.json': '734702cfa1b2c937e85bcdc1662347a7318bf991b6f4774b4a5121e4d8a2f45a',
    'transformed.json': 'a148a3d16fe81a38c4efa08ef8e243388b53306cb43607eb942fb82d62abe7f7',
    'unloaded.json': '614174c855d353b3cb4f3e1c082ea78a15307816bdcceac63c2288d473f3c87a',
    'went-back.json': '460be21fab18a2fc67c733a551642713ff79b6696081190d0cb046ee9d9d122d',
  })
})
