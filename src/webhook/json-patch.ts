// The rules speak in merge patches, which the sweeper sends as they are. Admission takes only JSON Patch.

type Operation = { op: 'add'; path: string; value: unknown } | { op: 'remove'; path: string }
type Fields = Record<string, unknown>

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** As a new PV's annotations are. One operation for the whole map costs us and the API server less than one for each. */
function isMostlyNew(current: Fields, patch: Fields): boolean {
  const [old, added] = [Object.values(current), Object.values(patch)]
  return added.length > old.length && old.every(isShortText) && added.every(isShortText)
}

function isShortText(value: unknown): boolean {
  return typeof value === 'string' && value.length <= 1024
}

export function toJsonPatch(
  target: unknown,
  patch: object,
  path: string = '',
  operations: Operation[] = [],
): Operation[] {
  for (const [key, value] of Object.entries(patch) as [string, unknown][]) {
    const current = isFields(target) && Object.hasOwn(target, key) ? target[key] : undefined
    if (value === undefined || value === current) continue
    const pointer = `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`
    if (value === null) {
      if (current !== undefined) operations.push({ op: 'remove', path: pointer })
    } else if (isFields(value) && isFields(current) && isMostlyNew(current, value)) {
      operations.push({ op: 'add', path: pointer, value: Object.assign({}, current, value) })
    } else if (isFields(value)) {
      if (!isFields(current)) operations.push({ op: 'add', path: pointer, value: {} })
      toJsonPatch(current, value, pointer, operations)
    } else {
      // On a member that exists, add replaces.
      operations.push({ op: 'add', path: pointer, value })
    }
  }
  return operations
}
