// Installs the package as users do, from a tarball and from a git URL, and runs `motelet dev` from each.
// npm builds what it packs, so all of it happens in a copy, and the checkout's dist/ is left alone.
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { findBinaries } from '../../src/dev/binaries.ts';
import { startChild } from '../../src/dev/child.ts';
import { example } from '../support/manual.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const STEP_TIMEOUT_MS = 600_000;
const test = suite('the package', { timeoutMs: 2 * STEP_TIMEOUT_MS });
/** A git hook sets variables that would point git at the checkout. */
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_'))),
  npm_config_prefer_offline: 'true',
  npm_config_ignore_scripts: 'false',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
};

async function runIn(cwd: string, program: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(program, args, { cwd, env, timeout: STEP_TIMEOUT_MS })).stdout;
}

/** A repository of the checkout as it is now, uncommitted work included. */
async function copyOfCheckout(): Promise<string> {
  const copy = scratchDirectory();
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'];
  const git = (...args: string[]) => runIn(copy, 'git', ...settings.flatMap((each) => ['-c', each]), ...args);
  await git('init');
  await git(`--work-tree=${packageFile('.')}`, 'add', '--all');
  await git('commit', '--no-verify', '--message=Copy');
  await git('reset', '--hard');
  return copy;
}

async function fromTarball(source: string, project: string): Promise<string> {
  const prefix = join(project, 'global');
  const variables = [`npm_config_prefix=${prefix}`, `PATH=${prefix}/bin:${process.env.PATH}`];
  const script = `${example('getting-started', 'npm pack')} complete -p motelet`;
  await runIn(source, 'env', ...variables, 'bash', '-ec', script);
  return join(prefix, 'bin/motelet');
}

/** Not globally: npm would then build it without its development dependencies. */
async function fromGit(source: string, project: string): Promise<string> {
  writeFileSync(join(project, 'package.json'), '{"private": true}');
  await runIn(project, 'npm', 'install', `git+${pathToFileURL(source).href}`);
  return join(project, 'node_modules/.bin/motelet');
}

async function runMainJob(bin: string, project: string): Promise<void> {
  const logFile = join(project, 'output');
  const args = ['-c', 'cd "$0" && exec "$1" dev --devices=1', project, bin];
  const demo = startChild({ name: 'motelet dev', command: 'sh', args, logFile });
  const output = (): string => readFileSync(logFile, 'utf8');
  let hasEnded = false;
  void demo.exited.then(() => (hasEnded = true));
  try {
    await until('the demo', () => hasEnded || output().includes('Ctrl-C'), { timeoutMs: STEP_TIMEOUT_MS });
  } finally {
    await demo.stop(30_000);
  }
  assert.ok(/^device-1 +Ready[^]*^Hello from device-1/m.test(output()), output());
  assert.is((await demo.exited).code, 0, output());
}

test.before(() => {
  requirePrograms('git', 'npm');
  return findBinaries();
});

for (const [origin, install] of Object.entries({ 'a tarball': fromTarball, 'a git URL': fromGit }))
  test(`installed from ${origin}, motelet dev runs the example job`, async ({ defer }) => {
    const source = await copyOfCheckout();
    const project = join(scratchDirectory(), 'my project');
    mkdirSync(project);
    // They have too many files to be removed in the moment that a test file has for its exit.
    for (const directory of [source, project]) defer(() => rm(directory, { recursive: true }));
    await runMainJob(await install(source, project), project);
  });

test.run();
