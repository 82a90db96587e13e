import { callHook } from '../../define/agent/plugin.ts'
import type { Warning } from '../../define/contracts/result.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { turnContext, warn } from '../scope/contexts.ts'
import type { ResolvedTools, Scope } from '../scope/scope.ts'
import { toTool } from '../../define/tools/define.ts'
import { listTools, type ToolSource } from '../../define/tools/list.ts'

/** The agent's tools and instructions for this turn. Its plugins are asked once in each run. */
export function resolveTools(scope: Scope): Promise<ResolvedTools> {
  return (scope.memo.resolvedTools ??= untilStopped(scope.stopper, askPlugins(scope)))
}

async function askPlugins(scope: Scope): Promise<ResolvedTools> {
  const { plugins, toolList, instructions } = scope.agent['~config']
  const sources: ToolSource[] = [{ from: "the agent's tools", tools: toolList.tools }]
  const paragraphs = [instructions]
  function onWarning(warning: Warning): void {
    warn(scope, warning)
    scope.memo.lacksTools ||= warning.code === 'tool_unavailable'
  }
  for (const plugin of plugins) {
    const { name } = plugin
    if (plugin.extendTools) {
      const tools = await callHook(name, 'extendTools', async () => {
        const added = (await plugin.extendTools?.(Object.assign(turnContext(scope), { warn: onWarning }))) ?? []
        if (!Array.isArray(added)) throw new Error('It must return an array of tools.')
        return added.map(toTool)
      })
      sources.push({ from: `the plugin "${name}"`, tools })
    }
    if (plugin.extendInstructions) {
      await callHook(name, 'extendInstructions', async () => {
        const added = (await plugin.extendInstructions?.(turnContext(scope))) || ''
        if (typeof added !== 'string') throw new Error('It must return a string.')
        paragraphs.push(added)
      })
    }
  }
  return {
    toolList: sources.length > 1 ? listTools(sources) : toolList,
    instructions: paragraphs.filter(Boolean).join('\n\n'),
  }
}
