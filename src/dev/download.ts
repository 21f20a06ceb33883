import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { posix } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';

export interface Download {
  url: string;
  /** Holds a bare SHA-256, or lines as `sha256sum` prints them. */
  checksumUrl: string;
  /** Holds unverified bytes if the download fails; the caller removes it. */
  file: string;
  progress?: (line: string) => void;
  signal?: AbortSignal | undefined;
  /** How long the server may stay silent. A slow download that keeps moving has no deadline. */
  stallMs?: number;
}

const PROGRESS_INTERVAL_MS = 5000;

export async function downloadVerified(download: Download): Promise<void> {
  const { url, checksumUrl, file, progress } = download;
  const name = posix.basename(url);
  const expected = findChecksum(await text(fetchChunks(checksumUrl, download)), name);
  if (!expected) throw new Error(`${checksumUrl} has no SHA-256 for ${name}`);

  progress?.(`Downloading ${name}`);
  const hash = createHash('sha256');
  let received = 0;
  async function* measured(): AsyncGenerator<Uint8Array> {
    for await (const chunk of fetchChunks(url, download)) {
      hash.update(chunk);
      received += chunk.length;
      yield chunk;
    }
  }
  const report = (): void => progress?.(`Downloading ${name}: ${Math.round(received / 1e6)} MB so far`);
  const ticker = setInterval(report, PROGRESS_INTERVAL_MS);
  await pipeline(measured, createWriteStream(file)).finally(() => clearInterval(ticker));
  if (hash.digest('hex') !== expected) throw new Error(`${url} does not match its published SHA-256`);
}

function findChecksum(listing: string, name: string): string | undefined {
  for (const [, checksum, file] of listing.matchAll(/^([0-9a-f]{64})(?: +\*?(\S+))?\s*?$/gm)) {
    if (file === undefined || file === name) return checksum;
  }
  return undefined;
}

async function* fetchChunks(url: string, { signal, stallMs = 30_000 }: Download): AsyncGenerator<Uint8Array> {
  signal?.throwIfAborted();
  const request = new AbortController();
  const abort = (): void => request.abort();
  signal?.addEventListener('abort', abort);
  const stall = setTimeout(() => request.abort(new Error(`no data for ${stallMs / 1000} s`)), stallMs);
  try {
    const response = await fetch(url, { signal: request.signal });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    for await (const chunk of response.body) {
      stall.refresh();
      yield chunk;
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw new Error(`${url}: ${innermostMessage(error)}`, { cause: error });
  } finally {
    clearTimeout(stall);
    signal?.removeEventListener('abort', abort);
    abort();
  }
}

/** `fetch` says only "fetch failed" or "terminated", and keeps the reason in `cause`. */
function innermostMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause !== undefined && innermostMessage(error.cause)) || error.message;
}
