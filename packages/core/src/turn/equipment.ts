import { callHook } from '../agent/plugin.ts'
import { untilStopped } from '../model/stopper.ts'
import { toTool } from '../tools/define.ts'
import { listTools, type ToolSource } from '../tools/list.ts'
import { turnContext, type Equipment, type Scope } from './scope.ts'

/** The agent's tools and instructions for this turn. Its plugins are asked once in each run. */
export function equipmentOf(scope: Scope): Promise<Equipment> {
  const { run, frame, stopper } = scope
  let equipment = run.equipment.get(frame)
  if (!equipment) run.equipment.set(frame, (equipment = untilStopped(stopper, equip(scope))))
  return equipment
}

async function equip(scope: Scope): Promise<Equipment> {
  const { plugins, toolList, instructions } = scope.agent['~config']
  const sources: ToolSource[] = [{ from: "the agent's tools", tools: toolList.tools }]
  const paragraphs = [instructions]
  for (const plugin of plugins) {
    const { name } = plugin
    if (plugin.extendTools) {
      const tools = await callHook(name, 'extendTools', async () => {
        const added = (await plugin.extendTools?.(turnContext(scope))) ?? []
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
