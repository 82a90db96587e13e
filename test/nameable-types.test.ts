import ts from 'typescript'
import { expect, test } from 'vitest'
import { entryPoints } from '../entry-points.ts'

// With `declaration: true`, TypeScript has to write out the type of whatever a package exports. It can spell out a type
// alias, but an interface or a class must be imported by name, or the user's build fails with TS4023.
test('every interface that a public value can give is exported', () => {
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile)
  const { options } = ts.parseJsonConfigFileContent({ ...config, include: [] }, ts.sys, process.cwd())
  const sources = entryPoints.map(({ source }) => source)
  const program = ts.createProgram(sources, options)
  const checker = program.getTypeChecker()
  const exported = new Set(
    sources
      .flatMap((source) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(source))))
      .map((symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)),
  )
  const isOwn = (symbol) =>
    symbol?.declarations?.some((node) => /packages\/\w+\/src/.test(node.getSourceFile().fileName))
  const seen = new Set()
  const unnamed = []

  function visit(type, path, depth = 0, isInternal = false) {
    if (seen.has(type) || depth > 12) return
    seen.add(type)
    const { symbol } = type
    const isNamed = symbol?.flags & (ts.SymbolFlags.Interface | ts.SymbolFlags.Class)
    if (isNamed && isOwn(symbol) && !exported.has(symbol)) unnamed.push(`${symbol.name}, from ${path}`)
    const next = (inner, step = '', internal = isInternal) => visit(inner, path + step, depth + 1, internal)
    for (const inner of type.types ?? []) next(inner)
    if (!(type.flags & ts.TypeFlags.Object)) return
    if (type.objectFlags & ts.ObjectFlags.Reference) for (const inner of checker.getTypeArguments(type)) next(inner)
    // Nobody reaches into a member such as "~config", but a copy of its owner has to name it.
    if (isNamed && (isInternal || !isOwn(symbol))) return
    if (checker.isTupleType(type) || (isNamed && type.target && type.target !== type)) return next(type.target)
    for (const member of type.getProperties().filter(isOwn)) {
      next(checker.getTypeOfSymbol(member), `.${member.name}`, isInternal || member.name.startsWith('~'))
    }
    for (const { type: inner } of checker.getIndexInfosOfType(type)) next(inner, '[]')
    for (const signature of type.getCallSignatures()) next(signature.getReturnType(), '()')
  }

  for (const symbol of exported) {
    const isValue = symbol.flags & ts.SymbolFlags.Value
    if (isValue) visit(checker.getTypeOfSymbol(symbol), symbol.name)
    if (symbol.flags & ts.SymbolFlags.Type) visit(checker.getDeclaredTypeOfSymbol(symbol), symbol.name)
  }
  expect(seen.size).toBeGreaterThan(500)
  expect([...new Set(unnamed)]).toEqual([])
})
