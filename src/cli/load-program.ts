// dist/program has every command but the agent. With the bytecode that the build saved, a gateway starts a quarter sooner.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Script } from 'node:vm';
import { crc32 } from 'node:zlib';
import { packageFile } from '../package/package-file.ts';

type Program = typeof import('./program-main.ts');

export const PROGRAM_DIRECTORY = packageFile('dist/program');
export const PROGRAM_FILE = join(PROGRAM_DIRECTORY, 'motelet.js');
/** What the bundle calls `import.meta.url`. */
export const OWN_URL = '$ownUrl';
/** The bundle is one function, between these. */
export const WRAPPER = [`(function (module, require, ${OWN_URL}) { 'use strict';`, '})'] as const;
const CHECKSUM_BYTES = 4;

/** V8 refuses the bytecode of another version, but could crash on that of another build of its own. */
function bytecodeFile(): string {
  const build = JSON.stringify([process.platform, process.versions, process.config]);
  return join(PROGRAM_DIRECTORY, `${createHash('sha256').update(build).digest('hex').slice(0, 16)}.bytecode`);
}

/** It ends the file. V8 itself checks only lengths: it would crash on damaged bytecode, and overlook an edited source. */
function checksumOf(source: Buffer, bytecode: Buffer): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32BE(crc32(bytecode, crc32(source)));
  return checksum;
}

function savedBytecode(source: Buffer): Buffer | undefined {
  const file = bytecodeFile();
  if (!existsSync(file)) return undefined;
  const saved = readFileSync(file);
  const bytecode = saved.subarray(0, -CHECKSUM_BYTES);
  return checksumOf(source, bytecode).equals(saved.subarray(-CHECKSUM_BYTES)) ? bytecode : undefined;
}

export function loadProgram(): { program: Program; script: Script } {
  const source = readFileSync(PROGRAM_FILE);
  const script = new Script(source.toString(), { filename: PROGRAM_FILE, cachedData: savedBytecode(source) });
  const module = { exports: {} as Program };
  const define = script.runInThisContext() as (...scope: unknown[]) => void;
  define(module, createRequire(PROGRAM_FILE), pathToFileURL(PROGRAM_FILE).href);
  return { program: module.exports, script };
}

export async function saveBytecode(): Promise<void> {
  const { program, script } = loadProgram();
  await program.preload();
  const bytecode = script.createCachedData();
  writeFileSync(bytecodeFile(), Buffer.concat([bytecode, checksumOf(readFileSync(PROGRAM_FILE), bytecode)]));
}
