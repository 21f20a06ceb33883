import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { VERSION } from '../../src/package/version.ts';
import { addSite, asOperator } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSlowLink } from '../support/slow-link.ts';
import { fillableDisk } from '../support/small-disk.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite('upgrades that go wrong later, or on the way');
const OURS = readFileSync(packageFile('dist/motelet-agent.mjs'), 'utf8').replace(/^#!.*/, '');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
});

const textOf = (version: string, prelude = '') => prelude + OURS.replaceAll(`"${VERSION}"`, `"${version}"`);

function upgrade(site: string, text: string, ...flags: string[]) {
  const file = join(scratchDirectory(), 'motelet-agent.mjs');
  writeFileSync(file, text);
  return asOperator(fleet, 'upgrade', `-lsite=${site}`, `--bundle=${file}`, ...flags);
}

async function startAgent(context: Context, login: Login, ...flags: string[]) {
  const config = join(scratchDirectory(), 'agent.yaml');
  const allow = (words: string) => writeFileSync(config, `allow: ${words}`);
  allow('exec,upgrade');
  const agent = fleet.startAgent(context, login, [`--config=${config}`, ...flags]);
  await fleet.podPhase(login.name, 'Running');
  const statusOf = async () => (await fleet.get('edgedevices', login.name)).status;
  return Object.assign(agent, {
    allow,
    /** As a service manager would, until it stays. Resolves to how it is then known, and the starts that took. */
    async restart() {
      const { instance } = (await statusOf()).connection;
      await agent.stop();
      let starts = 0;
      const { agent: shown } = await until('it to be back', async () => {
        if (!agent.isRunning) {
          starts++;
          agent.start();
        }
        const status = await statusOf();
        return status.connection.connected && status.connection.instance !== instance && status;
      });
      return { ...shown, starts };
    },
  });
}

/** An agent that has passed its trial, and that runs `fault` at each start while the file exists. */
async function upgraded(context: Context, site: string, fault: string, earlier?: string) {
  const agent = await startAgent(context, (await addSite(fleet, site, 1))[0]!);
  const trigger = join(scratchDirectory(), 'trigger');
  const prelude = `if ((await import('node:fs')).existsSync(${JSON.stringify(trigger)})) { ${fault} }\n`;
  for (const text of [...(earlier ? [textOf(earlier)] : []), textOf('9.0.0', prelude)]) {
    const { code, stdout } = await upgrade(site, text, '--rollback-after=10s');
    assert.is(code, 0, stdout);
  }
  writeFileSync(trigger, '');
  return Object.assign(agent, { trigger });
}

test('an agent that throws at a later start gives way to the last good one at once', async (context) => {
  const agent = await upgraded(context, 'throws', 'throw new Error("no such thing")', '8.0.0');
  const { version, starts } = await agent.restart();
  assert.equal([version, starts], ['8.0.0', 1]);
  assert.match((await asOperator(fleet, 'status', 'throws-1')).stdout, /rolled back: after.*no such thing/);
  assert.match((await fleet.event('throws-1', 'AgentRolledBack')).message, 'no such thing');
  rmSync(agent.trigger);
  assert.is((await agent.restart()).version, '8.0.0');
  assert.is((await upgrade('throws', textOf('10.0.0'))).code, 0);
  assert.is((await agent.restart()).rollback, undefined);
});

test('one that throws as it takes over has failed, and the device stays', async (context) => {
  await startAgent(context, (await addSite(fleet, 'sly', 1))[0]!);
  const { code, stdout } = await upgrade('sly', textOf('9.0.0', 'if (!process.channel) missing();'));
  assert.is(code, 1);
  assert.match(stdout, /rolled back.*after it had passed its trial.*missing is not defined/);
});

test('one that keeps crashing gives way at the fourth start', async (context) => {
  const agent = await upgraded(context, 'crashes', 'setImmediate(() => missing())');
  const { version, starts, rollback } = await agent.restart();
  assert.equal([version, starts], [VERSION, 4]);
  assert.match(rollback.reason, 'exited with 1 (ReferenceError: missing is not defined)');
});

test('one that hangs is killed, and gives way, while one that is only idle runs on', async (context) => {
  const idle = await upgraded(context, 'idle', '');
  const agent = await upgraded(
    context,
    'hangs',
    'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)',
  );
  const { version, starts, rollback } = await agent.restart();
  assert.equal([version, starts], [VERSION, 2]);
  assert.match(rollback.reason, 'it hung');
  assert.ok(idle.isRunning);
});

test('a good one outlasts restarts, and does not run once its owner forbids upgrades', async (context) => {
  const agent = await upgraded(context, 'forbids', '');
  for (let round = 0; round < 4; round++) assert.is((await agent.restart()).version, '9.0.0');
  agent.allow('exec');
  assert.is((await agent.restart()).version, VERSION);
  agent.allow('exec,upgrade');
  assert.is((await agent.restart()).version, VERSION);
  assert.not(existsSync(join(agent.stateDirectory, 'bundles/bundles.json')));
});

test('a canary with a full disk is passed over for another', async (context) => {
  const [full, other] = await addSite(fleet, 'disk', 2);
  const disk = fillableDisk(context);
  await startAgent(context, full!, `--state-dir=${disk.path}/state`);
  await startAgent(context, other!);
  disk.fill();
  const { code, stdout } = await upgrade('disk', textOf('9.0.0'));
  assert.is(code, 2, stdout);
  assert.match(stdout, /it runs 9.0.0\n.*disk-2\n\nPassed over.*no space left.*\n.*disk-1/);
});

test('a bundle crosses a link that keeps breaking about once', async (context) => {
  const slow = await startSlowLink(context, fleet.ports.mqtt, { bitsPerSecond: 1_000_000, roundTripMs: 20 });
  const link = await startProxy(context, slow);
  const [login] = await addSite(fleet, 'breaks', 1);
  await startAgent(context, { ...login!, url: `mqtt://127.0.0.1:${link.port}` });
  const size = gzipSync(OURS, { level: 9 }).length;
  const upgrading = upgrade('breaks', textOf('9.0.0'));
  for (const share of [0.3, 0.6]) {
    await link.freezeAt(() => link.bytes.down > share * size);
    assert.ok(link.bytes.down < size, 'the bundle had crossed before the link broke');
    link.reset();
  }
  const { code, stdout } = await upgrading;
  assert.is(code, 0, stdout);
  assert.ok(link.bytes.down < 1.3 * size, `${link.bytes.down} bytes for ${size}`);
});

test.run();
