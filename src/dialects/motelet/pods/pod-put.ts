import { MAX_SLICE_BYTES } from '../../../protocol/blocks.ts';
import { encodeBody, wire } from '../../../protocol/envelope.ts';
import { changeFrom } from '../../../protocol/spec-change.ts';
import type { PutOptions } from '../../../session/pods.ts';
import type { Link } from '../channel/link.ts';
import { joined, SharedBytes } from '../channel/shared-bytes.ts';
import { LARGE_SPEC, SpecBytes } from './pod-spec.ts';
import { StagingPod, stagingUidOf } from './staging-pod.ts';

/** A change in more places than this would not fit one packet, as a staging pod's must. */
const MAX_PIECES = 256;

/** How a spec crosses: as the payload of one POD_PUT, or through a staging pod. */
export interface PutPlan {
  size: number;
  content: Uint8Array | SharedBytes | StagingPod;
}

/** Its own earlier spec, or else that of the pod with which it shares most, such as a ConfigMap. */
function baseFor(uid: string, bytes: SharedBytes, bases: PutOptions['bases']): SharedBytes | undefined {
  const ranked = bases.flatMap((base) => {
    if (!(base instanceof SpecBytes && base.bytes instanceof SharedBytes)) return [];
    return { base: base.bytes, shared: bytes.overlapWith(base.bytes) + (base.uid === uid ? LARGE_SPEC : 0) };
  });
  return ranked.filter(({ shared }) => shared >= LARGE_SPEC).sort((a, b) => b.shared - a.shared)[0]?.base;
}

/** The way with the fewest bytes that this device takes. The result keeps no unshared copy of a large spec. */
export function planPut(
  link: Link,
  { uid, bytes }: SpecBytes,
  { bases, isRecreated: again }: Pick<PutOptions, 'bases' | 'isRecreated'>,
): PutPlan {
  if (!(bytes instanceof SharedBytes)) {
    const content = encodeBody(wire.PodPutCmd, { spec: bytes, again });
    return { size: content.length, content };
  }
  const spec = joined(bytes);
  const sharedBase = baseFor(uid, bytes, bases);
  const base = sharedBase && joined(sharedBase);
  const change = base && changeFrom(base, spec);
  const fits = change && (link.can('slices') || (change.pieces?.length ?? 0) <= MAX_PIECES);
  const put = { ...(fits ? change : { spec }), again };
  const payload = encodeBody(wire.PodPutCmd, put);
  const size = payload.length;
  if (size <= MAX_SLICE_BYTES || link.can('slices')) return { size, content: new SharedBytes(payload) };
  // It must be a kind of pod that the device's owner allows, and one with no container would count as finished.
  const sandbox = link.agent?.allow.includes('host') ? undefined : {};
  const shell = { uid: stagingUidOf(uid), sandbox, containers: [{ name: 'carrier' }] };
  return { size, content: new StagingPod(shell, put, fits ? base : undefined) };
}
