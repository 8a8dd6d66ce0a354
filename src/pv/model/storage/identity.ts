// The storage identity of a PV of any source: all that the rest of the code uses of this folder.

export { placeByClass, placeParameters } from './efs.ts'
export { isFixedPlace } from './reuse.ts'
export { isSameDisk } from './sameness.ts'
export { covers, deletesElsewhere, mayCover, overlaps, sharerKeys, storageKeys } from './sharing.ts'
export { handwrittenStorageOf, SOURCE_FIELDS, storageOf } from './sources.ts'
export { UNKNOWN_PLACE, type Storage, type VolumeSource } from './types.ts'
