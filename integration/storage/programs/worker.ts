import { d1 } from 'pawl/storage'
import { checkThread } from 'pawl/testing'

export default {
  async fetch(_request, env) {
    return new Response(await checkThread(d1(env.DB)).then(() => 'passed', String))
  },
}
