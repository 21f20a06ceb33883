import { encodeBody, ProtocolError, wire } from '../../../protocol/envelope.ts';
import { MAX_DISCOVERED, MAX_THINGS_BYTES } from '../../../protocol/vocabulary.ts';
import type { Discovered } from '../../../session/peripherals.ts';
import { discoveredOf } from './peripheral-reports.ts';

/** Of all devices together. */
const KEPT_BYTES = 8 * MAX_THINGS_BYTES;
/** What a copy costs beyond its things. */
const COPY_BYTES = 512;

/** The things that a device has described, as of one digest. */
export interface ThingsCopy {
  readonly digest: Buffer;
  /** By the ids that the device gave them. */
  readonly things: ReadonlyMap<string, { found: Discovered; bytes: number }>;
  readonly bytes: number;
}

export const NO_THINGS: ThingsCopy = { digest: Buffer.alloc(0), things: new Map(), bytes: 0 };

/** Throws a ProtocolError if the result is over a limit. */
export function withChanges(copy: ThingsCopy, changes: wire.ThingChanges, digest: Buffer): ThingsCopy {
  const things = new Map(changes.isWhole ? [] : copy.things);
  for (const id of changes.removed) things.delete(id);
  for (const thing of changes.described) {
    things.set(thing.id, { found: discoveredOf(thing), bytes: encodeBody(wire.Thing, thing).length });
    // The one too many makes the controller name the limit.
    if (things.size > MAX_DISCOVERED + 1) throw new ProtocolError(`it has over ${MAX_DISCOVERED} things`);
  }
  const bytes = [...things.values()].reduce((sum, each) => sum + each.bytes, 0);
  if (bytes > MAX_THINGS_BYTES) throw new ProtocolError(`its things have over ${MAX_THINGS_BYTES} bytes`);
  return { digest, things, bytes };
}

/** By device, with the longest unused first. They outlast sessions, so that a reconnect costs only a digest. */
const kept = new Map<string, ThingsCopy>();
let keptBytes = 0;

function forget(device: string): void {
  const copy = kept.get(device);
  if (copy) keptBytes -= COPY_BYTES + copy.bytes;
  kept.delete(device);
}

export function keepCopy(device: string, copy: ThingsCopy): void {
  forget(device);
  kept.set(device, copy);
  keptBytes += COPY_BYTES + copy.bytes;
  for (const oldest of kept.keys()) {
    if (keptBytes <= KEPT_BYTES) break;
    forget(oldest);
  }
}

export function keptCopy(device: string): ThingsCopy {
  return kept.get(device) ?? NO_THINGS;
}
