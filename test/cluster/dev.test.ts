import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { findBinaries } from '../../src/dev/binaries.ts';
import { askDashboard, logIn } from '../support/dashboard.ts';
import { commandsOf, example } from '../support/manual.ts';
import { BIN, run } from '../support/motelet.ts';
import { failsWith } from '../support/one-line.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('motelet dev');
/** Whatever reads this fails, and whatever rewrites it changes it. */
const CANARY = 'not: [a kubeconfig';

test.before(() => findBinaries());

/** Runs it as a user would: in a directory, with a space in its name, and beside a kubeconfig of their own. */
function startDemo({ defer }: Context, ...flags: string[]) {
  const root = scratchDirectory();
  const home = join(root, 'home');
  const project = join(root, 'my project');
  for (const directory of [join(home, '.kube'), project]) mkdirSync(directory, { recursive: true });
  const kubeconfig = join(home, '.kube', 'config');
  writeFileSync(kubeconfig, CANARY);
  const { PATH = '', MOTELET_KUBE_BIN = '', XDG_CACHE_HOME = join(homedir(), '.cache') } = process.env;
  const env = { PATH, MOTELET_KUBE_BIN, XDG_CACHE_HOME, HOME: home, KUBECONFIG: kubeconfig };
  const child = spawn(process.execPath, [BIN, 'dev', ...flags], { cwd: project, env });
  const closed = once(child, 'close');
  defer(() => (child.kill('SIGTERM'), closed));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  /** Every part of the demo has a path below the root among its arguments. */
  const processes = () =>
    execFileSync('ps', ['-e', '-ww', '-o', 'args='], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(root));

  async function printed(text: string) {
    await until(text, () => output.includes(text) || child.exitCode !== null, { timeoutMs: 90_000 });
    assert.ok(output.includes(text), output);
    return output;
  }

  async function interrupt() {
    assert.ok(processes().length > 0);
    child.kill('SIGINT');
    await until('it to exit', () => {
      if (child.exitCode === null && !child.signalCode)
        throw new Error(`still running: ${processes().join('\n')}`);
      return true;
    });
    assert.equal(await closed, [0, null], output);
    assert.equal(processes(), []);
    assert.match(output, /\nStopping\n$/);
    assert.is(readFileSync(kubeconfig, 'utf8'), CANARY);
    assert.equal(readdirSync(home, { recursive: true }), ['.kube', '.kube/config']);
  }
  return { project, env, processes, printed, interrupt };
}

test("it shows Ready nodes and the job's output, its kubectl lines work, and Ctrl-C leaves nothing", async (context) => {
  const { project, env, printed, interrupt } = startDemo(context);
  const output = await printed('Press Ctrl-C to stop.');
  assert.equal(output.match(/^device-\d(?= +Ready)/gm), ['device-1', 'device-2', 'device-3']);
  assert.match(output, /^Hello from device-\d/m);
  assert.equal(readdirSync(project), ['.motelet']);
  const celsius = (text: string) =>
    /^simulated-thermometer .* simulated +Connected +celsius=([\d.]+)/m.exec(text)?.[1];
  assert.ok(celsius(output));
  assert.match(output, /^plug-1 +Ready[^]*^plug-1\.\S+ .* tasmota +Connected +power=false/m);

  const dashboard = /^The dashboard is at (\S+)$/m.exec(output)![1]!;
  const shown = await askDashboard(dashboard, 'api/device?key=default/device-1');
  assert.is((await shown.json()).phase, 'Running');

  const lines = output.split('Try these')[1]!.match(/^ {2}\S.*/gm)!;
  const [, ...inReadme] = commandsOf(example('README', 'npm start'));
  const tried = await run('sh', ['-ec', [...lines, ...inReadme].join('\n')], {
    env: { ...env, HOME: scratchDirectory() },
  });
  assert.is(tried.code, 0, tried.stderr);
  assert.match(tried.stdout, /device-3 +Running[^]*hello +Complete[^]*Hello from device-\d/);
  assert.match(tried.stdout, /plug-1 +Ready .*\nHello from device-\d.*\n$/);
  assert.match(tried.stdout, /Filesystem[^]*power=true[^]*4 devices in namespace default: 4 Running/);

  await until('the simulated value to change', async () => {
    const now = celsius(
      (
        await run('sh', ['-ec', `${lines[0]}\n${lines.at(-1)}`], {
          env: { ...env, HOME: scratchDirectory() },
        })
      ).stdout,
    );
    return now && now !== celsius(output);
  });

  await failsWith(/already running.*Stop it first/, ['dev', `--directory=${join(project, '.motelet')}`], {
    env,
  });
  await interrupt();
});

test("a bookmark of its dashboard works in the next run, and its secret is in no other user's reach", async (context) => {
  const first = startDemo(context, '--devices=1');
  const directory = join(first.project, '.motelet');
  const { url, cookie } = await logIn(/dashboard is at (\S+)/.exec(await first.printed('Press Ctrl-C'))![1]!);
  for (const file of ['logs/dashboard.log', 'dashboard/key-v1'])
    assert.is(statSync(join(directory, file)).mode & 0o077, 0);
  await first.interrupt();
  await startDemo(context, '--devices=1', `--directory=${directory}`).printed('Press Ctrl-C');
  const statusWith = async (headers: object) =>
    (await fetch(`${url}api/usage`, { headers: { ...headers, connection: 'close' } })).status;
  assert.equal([await statusWith({ cookie }), await statusWith({})], [200, 401]);
});

for (const step of ['Starting the API server', 'Starting the gateway']) {
  test(`Ctrl-C at "${step}" leaves nothing`, async (context) => {
    const { printed, interrupt } = startDemo(context, '--devices=1');
    await printed(step);
    await interrupt();
  });
}

test('Ctrl-C while it waits for the devices leaves nothing', async (context) => {
  const { processes, printed, interrupt } = startDemo(context, '--devices=5');
  await printed('Connecting 5 devices');
  await until('the last agent', () => processes().some((line) => line.includes('device-5')));
  await interrupt();
});

test.run();
