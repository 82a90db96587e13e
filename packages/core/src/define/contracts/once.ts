/**
 * Puts off making a value until it is first asked for, so that importing Pawl does no work and a bundler can drop
 * whatever an app never uses.
 *
 * @__NO_SIDE_EFFECTS__
 */
export function once<T extends object>(make: () => T): () => T {
  let made: T | undefined
  return () => (made ??= make())
}
