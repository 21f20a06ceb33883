import { createHash } from 'node:crypto';
import protobuf from 'protobufjs/minimal.js';
import { MAX_SLICE_BYTES } from '../../../protocol/blocks.ts';
import { sizeOf } from '../../../protocol/chunk.ts';
import { encodeBody, wire } from '../../../protocol/envelope.ts';
import { takeBytes } from '../../../protocol/stream-writer.ts';
import { SharedBytes } from '../channel/shared-bytes.ts';

/** Devices keep such pods across a gateway's upgrade, so it stays as it is. */
const SUFFIX = '-carrier';
/** A length-delimited field of PodSpec that no device knows, and so keeps without reading it. */
const CONTENT_TAG = (2047 << 3) | 2;
/** This much goes with the real pod, so that the staging pod stays within the limit of a spec. */
const LEFT_BEHIND = 4096;

type Put = wire.PodPutCmd.$Properties;
type Piece = wire.PodPutCmd.Piece.$Properties;

/** The staging pod's length and hash once the content up to `end` is in it. */
interface Step {
  end: number;
  length: number;
  hash: string;
}

export const stagingUidOf = (podUid: string): string => `${podUid}${SUFFIX}`;

/** Undefined unless this is the UID of a staging pod. */
export function podStagedIn(uid: string): string | undefined {
  return uid.endsWith(SUFFIX) ? uid.slice(0, -SUFFIX.length) : undefined;
}

const contentHeader = (length: number): Uint8Array =>
  protobuf.Writer.create().uint32(CONTENT_TAG).uint32(length).finish();

/**
 * Brings a large POD_PUT in small packets to a device that takes no slices, but does take changes to a spec that it
 * holds. The bytes gather in a pod that is never started, and the real pod is a change to that.
 */
export class StagingPod {
  /** The bytes that the device lacks. */
  readonly #content: SharedBytes;
  readonly #steps: Step[] = [];
  readonly #first: Put;
  /** The real pod. */
  readonly last: Put;

  /** `shell` is its own spec while it is empty. `base` is the spec that `put` is a change to, if any. */
  constructor(shell: wire.PodSpec.$Properties, put: Put, base: Uint8Array = Buffer.alloc(0)) {
    const pieces = [...(put.pieces ?? []), { bytes: put.spec }];
    const kept = pieces.map(({ start = 0, length = 0 }) => base.subarray(start, start + length));
    const head = Buffer.concat([encodeBody(wire.PodSpec, shell), contentHeader(sizeOf(kept))]);
    const stretches = pieces.map(({ start, length }) => ({ start, length }));
    this.#first = put.baseHash
      ? { baseHash: put.baseHash, pieces: [{ bytes: head }, ...stretches] }
      : { spec: head };

    this.#content = new SharedBytes(Buffer.concat(pieces.flatMap(({ bytes }) => bytes ?? [])));
    const hash = createHash('sha256');
    const step = (end: number, parts: Uint8Array[]): Step => {
      for (const part of parts) hash.update(part);
      const length = (this.#steps.at(-1)?.length ?? 0) + sizeOf(parts);
      this.#steps.push({ end, length, hash: hash.copy().digest().toString('hex', 0, 8) });
      return this.#steps.at(-1) as Step;
    };
    let full = step(0, [head, ...kept]);
    const places: Piece[] = [];
    while (full.end < this.#content.length - LEFT_BEHIND) {
      const start = full.end;
      const end = Math.min(start + MAX_SLICE_BYTES, this.#content.length - LEFT_BEHIND);
      full = step(end, this.#load(start, end));
      places.push({ start: full.length - (end - start), length: end - start });
    }
    const rest = this.#content.subarray(full.end, this.#content.length);
    const baseHash = Buffer.from(full.hash, 'hex');
    this.last = { again: put.again, baseHash, pieces: rearranged(pieces, head.length, places, rest) };
  }

  /** Whether the first of these hashes is of a later step than the second. */
  follows(...hashes: [string | undefined, string | undefined]): boolean {
    const [later = -1, earlier = -1] = hashes.map((hash) =>
      this.#steps.findIndex((step) => step.hash === hash),
    );
    return later > earlier;
  }

  /** What follows when the device holds the staging pod with this hash; undefined once that is full. */
  next(stagedHash: string | undefined, maxBytes: number): Put | undefined {
    const index = this.#steps.findIndex(({ hash }) => hash === stagedHash);
    const staged = this.#steps[index];
    if (!staged) return this.#first;
    const steps = this.#steps.slice(
      index + 1,
      index + 1 + Math.max(1, Math.floor(maxBytes / MAX_SLICE_BYTES)),
    );
    if (steps.length === 0) return undefined;
    return {
      baseHash: Buffer.from(staged.hash, 'hex'),
      pieces: [{ start: 0, length: staged.length }],
      spec: Buffer.concat(steps.flatMap(({ end }, at) => this.#load((steps[at - 1] ?? staged).end, end))),
    };
  }

  #load(start: number, end: number): Uint8Array[] {
    return [contentHeader(end - start), this.#content.subarray(start, end)];
  }
}

/** The pieces, with their stretches found from `keptAt` on, and their new bytes in `places` and then in `rest`. */
function rearranged(pieces: Piece[], keptAt: number, places: Piece[], rest: Uint8Array): Piece[] {
  const result: Piece[] = [];
  const left = [rest];
  for (const { bytes, length = 0 } of pieces) {
    let wanted = bytes?.length ?? 0;
    for (let place; wanted > 0 && (place = places.shift());) {
      const { start = 0, length: size = 0 } = place;
      result.push({ start, length: Math.min(size, wanted) });
      if (size > wanted) places.unshift({ start: start + wanted, length: size - wanted });
      wanted -= Math.min(size, wanted);
    }
    result.push({ bytes: Buffer.concat(takeBytes(left, wanted)), start: keptAt, length });
    keptAt += length;
  }
  return result;
}
