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

test('the databases that releases wrote are unedited', () => {
  expect(digestsIn('integration/compatibility/databases'), remedy).toEqual({
    '0.1-postgres.json': 'e8012eabc3e5a0a0fe73ab1dcca20b05c0d98c6ef81340a55dcf802bfa4714c6',
    '0.1-postgres.sql': 'b84da0f16fbb6aa2efe4301ef9599bcb9befa8f4f909be4b1f2016e30a6f7185',
    '0.1-sqlite.db': 'c030031246545f8088fec9f82d4417552012b656c150ec6d878e5fbe39793393',
    '0.1-sqlite.json': '1125680644aaac4f84e8c4fccdcd0b058270a1cf7af7e4ca03ef091096b14b62',
    '0.2-indexed-postgres.json': '52bb77425044152bf0e33a43bde908ff4b225b8650cb349ffde481c0858039ad',
    '0.2-indexed-postgres.sql': 'c18c315c032f994dfa1d87595f33eeb81103aff3b1cb658641e2d0b3d8dcfa02',
    '0.2-indexed-sqlite.db': 'd56919bd7360a78fb0ea5e582923adeb645b817fe13b37da72357100bc2f8c35',
    '0.2-indexed-sqlite.json': '74becfb546fcc848cf41148a1e09f6ad2c919286a71ec194de029af1f73b9f53',
    '0.2-postgres.json': 'dd714f4832313fac26bc2a206788acbe870b40c20e126374c21d96ae2708e34b',
    '0.2-postgres.sql': '5abff57acffeae1fbf835f6c8eccccbd795c6ed7217d17746b8ff7b7128d3eb1',
    '0.2-sqlite.db': 'e5c14f54b217e5ac889628cbad9e37c1d987e1a2d6116ec4f4667fd060575261',
    '0.2-sqlite.json': 'e41eb068f6b08b443934442d24f688cefbfbdbd9e54ed65789eb9de8548f7c02',
  })
})
