// dist/program has every command but the agent. With the bytecode that the build saved, one starts a third sooner.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Script } from 'node:vm';
import { packageFile } from './package-file.ts';

type Program = typeof import('./program-main.ts');

export const PROGRAM_DIRECTORY = packageFile('dist/program');
export const PROGRAM_FILE = join(PROGRAM_DIRECTORY, 'motelet.js');
/** What the bundle calls `import.meta.url`. */
export const OWN_URL = '$ownUrl';
/** The bundle is one function, between these. */
export const WRAPPER = [`(function (module, require, ${OWN_URL}) { 'use strict';`, '})'] as const;

/** V8 refuses the bytecode of another version, but could crash on that of another build of its own. */
function bytecodeFile(): string {
  const build = JSON.stringify([process.platform, process.versions, process.config]);
  return join(PROGRAM_DIRECTORY, `${createHash('sha256').update(build).digest('hex').slice(0, 16)}.bytecode`);
}

export function loadProgram(): { program: Program; script: Script } {
  const bytecode = bytecodeFile();
  const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(readFileSync(PROGRAM_FILE, 'utf8'), { filename: PROGRAM_FILE, cachedData });
  const module = { exports: {} as Program };
  const define = script.runInThisContext() as (...scope: unknown[]) => void;
  define(module, createRequire(PROGRAM_FILE), pathToFileURL(PROGRAM_FILE).href);
  return { program: module.exports, script };
}

export async function saveBytecode(): Promise<void> {
  const { program, script } = loadProgram();
  await program.preload();
  writeFileSync(bytecodeFile(), script.createCachedData());
}
