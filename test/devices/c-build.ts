import { join, resolve } from 'node:path';
import { commandsOf, example } from '../support/manual.ts';
import { run } from '../support/motelet.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';

const SANITIZED = 'CFLAGS=-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all';

export async function output(program: string, args: string[]) {
  const { code, stdout, stderr } = await run(program, args, { env: process.env as Record<string, string> });
  if (code !== 0) throw new Error(`${program} exited with ${code}: ${stderr}`);
  return stdout;
}

async function nanopbSources() {
  if (process.env.NANOPB_DIR) return `NANOPB_DIR=${resolve(process.env.NANOPB_DIR)}`;
  requirePrograms('protoc-gen-nanopb', 'apt-get');
  return `NANOPB_DIR=${(await output('sh', ['devices/c/nanopb-source.sh'])).trim()}`;
}

/** The manual's line, with its results elsewhere. */
async function make(script: string, target: string, ...variables: string[]) {
  requirePrograms('make', 'protoc', 'protoc-gen-nanopb');
  const directory = scratchDirectory();
  const line = commandsOf(script).find((each) => each.startsWith('make'))!;
  await output('env', [`BUILD=${directory}`, ...variables, 'sh', '-ec', line]);
  return join(directory, target);
}

export function buildExample() {
  requirePrograms('cc');
  return make(example('c-client', 'build/example'), 'example', SANITIZED);
}

export function buildSmallBufferHost() {
  requirePrograms('cc');
  const main = `MAIN=${resolve('test/devices/small-buffer-host.c')}`;
  return make(example('c-client', 'build/example'), 'example', SANITIZED, main);
}

/** From nanopb's sources, so that the sanitizers see into it too. */
export async function buildWireHost() {
  requirePrograms('cc');
  const main = `MAIN=${resolve('test/devices/wire-host.c')}`;
  return make(
    example('c-client', 'build/example'),
    'example',
    SANITIZED,
    main,
    'LDLIBS=',
    await nanopbSources(),
  );
}

export async function buildImage(cpu: string) {
  requirePrograms('arm-none-eabi-gcc', 'arm-none-eabi-size', 'arm-none-eabi-objdump');
  const ours = { 'cortex-m0plus': cpu, 'NANOPB_DIR="$(devices/c/nanopb-source.sh)"': await nanopbSources() };
  return make(example('c-client', 'devices/c size', ours), `${cpu}.elf`);
}
