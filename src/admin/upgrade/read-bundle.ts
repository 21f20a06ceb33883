import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { checksumOf } from '../../../devices/agent/upgrade/bundles.ts';
import { MAX_BUNDLE } from '../../protocol/vocabulary.ts';
import { packageFile } from '../../package/package-file.ts';
import type { Bundle } from './send-bundle.ts';

/** Parses it, and runs none of it. */
function isProgram(input: Buffer): boolean {
  return spawnSync(process.execPath, ['--check', '--input-type=module'], { input }).status === 0;
}

/** What can be told from the file costs no device its bytes and its link. */
export function readBundle(file = packageFile('dist/motelet-agent.mjs'), sha256?: string): Bundle {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (cause) {
    throw new Error(`cannot read --bundle ${file} (${(cause as NodeJS.ErrnoException).code})`, { cause });
  }
  if (bytes.length === 0 || bytes.length > MAX_BUNDLE)
    throw new Error(`${file} is empty or over ${MAX_BUNDLE} bytes; give a motelet-agent.mjs`);
  const checksum = checksumOf(bytes);
  if (sha256 && sha256 !== checksum)
    throw new Error(`${file} has the SHA-256 ${checksum}, and not that of --sha256; fetch it again`);
  if (!isProgram(bytes))
    throw new Error(`${file} is not JavaScript, or is cut short; give a motelet-agent.mjs`);
  return { checksum, packed: gzipSync(bytes, { level: 9 }) };
}
