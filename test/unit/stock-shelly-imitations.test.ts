import * as assert from 'uvu/assert';
import { interpreterOf } from '../../src/stock/commands.ts';
import { shellySite } from '../support/stock/shelly-site.ts';
import { type Context, suite } from '../support/suite.ts';

const test = suite('Shelly: devices that answer few requests');

const ID = 'shellyplus1-a8032ab10001';
const INFO = { 'Shelly.GetDeviceInfo': () => ({ id: ID, app: 'Plus1', ver: '1.0.8' }) };

function imitation(context: Context, methods: Record<string, () => object>, error?: object) {
  const { site, time } = shellySite(context);
  const connect = () => {
    site.join({ topic: `${ID}/online`, payload: 'false' });
    site.publish(`${ID}/online`, 'true');
  };
  connect();
  site.subscribe(`${ID}/rpc`, (_, payload) => {
    const { id, src, method } = JSON.parse(String(payload));
    const result = methods[method]?.();
    if (result ?? error) site.publish(`${src}/rpc`, { id, src: ID, ...(result ? { result } : { error }) });
  });
  const notify = (params: object) =>
    site.publish(`${ID}/events/rpc`, { src: ID, method: 'NotifyStatus', params });
  return { site, time, connect, notify };
}

test('one that answers nothing shows what it notifies', async (context) => {
  const { site, time, notify } = imitation(context, {});
  notify({ 'switch:0': { id: 0, output: true } });
  await time.pass(2500);
  assert.equal(site.values(), { 'switch-0-output': 'true' });
  notify({ 'switch:0': { id: 0, apower: 8.5 } });
  await time.pass(2500);
  assert.equal(site.values(), { 'switch-0-output': 'true', 'switch-0-apower': '8.5' });
  notify({ 'switch:0': { id: 0, apower: 9 } });
  await time.pass(60_000);
  assert.is(site.memoWrites, 2);
});

test('one that ignores GetComponents has its version and its values', async (context) => {
  const { site, time } = imitation(context, {
    ...INFO,
    'Shelly.GetStatus': () => ({ 'switch:0': { output: false } }),
  });
  await time.pass(2500);
  assert.equal(
    [site.target().thing.description.version, site.values()],
    ['1.0.8', { 'switch-0-output': 'false' }],
  );
});

test('one without Sys.GetStatus proves a restart by its whole status', async (context) => {
  let uptime = 500;
  const reboot = () => {
    uptime = 1;
    setTimeout(() => connect(), 1000);
    return {};
  };
  const methods = { ...INFO, 'Shelly.GetStatus': () => ({ sys: { uptime } }), 'Shelly.Reboot': reboot };
  const { site, time, connect } = imitation(context, methods, { code: 404 });
  await time.pass(100);
  const job = site.job();
  assert.is((await time.until(interpreterOf(site.target()).restart!(ID, job))).error, undefined);
  assert.equal(job.lines, ['restarted: its uptime is 1 s, and was 500 s']);
});

test.run();
