import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { EngineClient } from '../engine/client.ts';
import { framesOf } from '../engine/frames.ts';

const FILE_BYTES = 2_000_000;
const DOCKER_FILES = 5;
/** At most this much is added to each line in the files of Docker's `local` driver. */
const DOCKER_ENTRY_BYTES = 40;

/** What the engine itself has kept of a container's output. */
export interface EngineLog {
  bytes: Buffer;
  /** When each part of `bytes` was written. Podman gives whole seconds, and a terminal's output has no times. */
  entries: { time: number | undefined; bytes: Buffer }[];
  /** Whether the engine may have dropped the start of the output. */
  isCut: boolean;
  /** When Podman last emptied it. */
  emptiedAt?: number;
}

interface Inspected {
  LogPath: string;
  State: { StartedAt: string };
}

/** Docker's usual driver would mangle binary output. */
export function logConfig(isPodman: boolean): object {
  const size = { 'max-size': '2m' };
  return isPodman
    ? { Type: 'json-file', Config: size }
    : { Type: 'local', Config: { ...size, 'max-file': String(DOCKER_FILES) } };
}

/** At its size limit, Podman's conmon puts a new file in the log's place. Nothing else tells of that. */
async function lastEmptied(
  client: EngineClient,
  id: string,
  signal: AbortSignal,
): Promise<number | undefined> {
  const { LogPath, State } = await client.call<Inspected>({ path: `/containers/${id}/json`, signal });
  try {
    const { birthtimeMs } = statSync(LogPath);
    // Where the system keeps no time of birth, Node gives 0 or that of the last change.
    const directory = statSync(dirname(LogPath));
    const isKnown = directory.birthtimeMs !== directory.ctimeMs;
    return isKnown && birthtimeMs > Date.parse(State.StartedAt) + 1 ? birthtimeMs : undefined;
  } catch {
    return undefined;
  }
}

export async function readEngineLog(
  client: EngineClient,
  { id, tty }: { id: string; tty: boolean },
  signal: AbortSignal,
): Promise<EngineLog> {
  const query = { stdout: 'true', stderr: 'true', timestamps: String(!tty) };
  const response = await client.open({ path: `/containers/${id}/logs`, query, signal });
  const entries: EngineLog['entries'] = [];
  for await (const { bytes } of framesOf(response, tty)) {
    const stampLength = tty ? 0 : bytes.indexOf(' ') + 1;
    const time = Date.parse(bytes.toString('latin1', 0, stampLength).trim()) || undefined;
    const last = entries.at(-1);
    if (last && last.time === time && last.bytes.length < 4096)
      last.bytes = Buffer.concat([last.bytes, bytes.subarray(stampLength)]);
    else entries.push({ time, bytes: bytes.subarray(stampLength) });
  }
  if (!response.complete) throw new Error('the container engine broke off its log');
  const bytes = Buffer.concat(entries.map((entry) => entry.bytes));
  if (!client.isPodman) return { bytes, entries, isCut: fillsDockersFiles(bytes) };
  const emptiedAt = await lastEmptied(client, id, signal);
  return { bytes, entries, isCut: emptiedAt !== undefined, emptiedAt };
}

/** Docker drops its oldest file only once all the others are full. */
function fillsDockersFiles(bytes: Buffer): boolean {
  let stored = bytes.length;
  for (let at = 0; (at = bytes.indexOf('\n', at) + 1) > 0;) stored += DOCKER_ENTRY_BYTES;
  return stored >= (DOCKER_FILES - 1.1) * FILE_BYTES;
}
