import { decodeBody, toNumber, wire } from '../../protocol/envelope.ts';
import { hex } from '../../protocol/pod-hashes.ts';
import { printable } from '../../protocol/text.ts';
import type { ImageReport } from '../../session/images.ts';
import type { EngineReport } from '../../session/node-info.ts';

const MAX = { images: 50, names: 5, nameLength: 512 };
/** In the order of their numbers. */
const LACKS = [undefined, 'no controller', 'rootless'] as const;

export function engineReport({
  version = '',
  problem = '',
  imagesHash,
  memoryLimit = 0,
  cpuLimit = 0,
}: wire.EngineStatus.$Properties): EngineReport {
  return {
    version: printable(version, 64),
    problem: printable(problem, 512),
    imagesHash: imagesHash?.length ? hex(imagesHash.subarray(0, 8)) : '',
    lacks: { memory: LACKS[memoryLimit], cpu: LACKS[cpuLimit] },
  };
}

export function decodeImages(body: Uint8Array): ImageReport[] {
  return decodeBody(wire.ImagesMsg, body)
    .images.filter(({ names }) => names.length > 0)
    .slice(0, MAX.images)
    .map(({ names, sizeBytes }) => ({
      names: names.slice(0, MAX.names).map((name) => printable(name, MAX.nameLength)),
      sizeBytes: Math.min(toNumber(sizeBytes), Number.MAX_SAFE_INTEGER) || undefined,
    }));
}
