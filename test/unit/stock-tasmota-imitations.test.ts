import * as assert from 'uvu/assert';
import { get, set } from '../../src/stock/commands.ts';
import { Unconfirmed } from '../../src/stock/errors.ts';
import { tasmotaSite, within } from '../support/stock/tasmota.ts';
import { type Context, suite } from '../support/suite.ts';

const test = suite('Tasmota: firmware that knows few of its commands');

interface Imitation {
  /** The payloads of `Status` that it answers. */
  statuses?: string[];
  hasResult?: boolean;
  /** What it sends after a boot. */
  info?: string;
  isMute?: boolean;
}

/** It ignores whatever it does not know. */
async function imitation(context: Context, { statuses = [], hasResult = true, info, isMute }: Imitation) {
  const rig = tasmotaSite(context);
  const { site, time } = rig;
  const commands: string[] = [];
  let power = 'OFF';
  let bootCount = 5;
  const state = () => ({ Uptime: '0T00:10:00', POWER: power });
  const sensors = { Time: '2030-01-01T00:00:00', ENERGY: { Power: 12 } };
  const reply = (level: string, payload: unknown) =>
    setTimeout(() => site.publish(`stat/plug/${level}`, payload), 10);
  const connect = () => {
    site.join({ topic: 'tele/plug/LWT', payload: 'Offline' });
    site.publish('tele/plug/LWT', 'Online');
    if (info) site.publish(`tele/plug/${info}`, {});
    site.publish('tele/plug/STATE', state());
    site.publish('tele/plug/SENSOR', sensors);
  };
  const answerStatus = (asked: string) => {
    const parts = {
      1: { StatusPRM: { BootCount: bootCount } },
      2: { StatusFWR: { Version: '13.1.0(tasmota)' } },
      10: { StatusSNS: sensors },
      11: { StatusSTS: state() },
    };
    for (const [part, json] of Object.entries(parts))
      if (['0', part].includes(asked)) reply(`STATUS${part}`, json);
  };
  site.subscribe('cmnd/plug/#', (topic, bytes) => {
    const name = topic.slice('cmnd/plug/'.length);
    const payload = String(bytes);
    commands.push(`${name} ${payload}`.trim());
    if (isMute) return;
    if (name === 'Status' && statuses.includes(payload)) answerStatus(payload);
    if (name === 'Restart') {
      bootCount++;
      setTimeout(connect, 1000);
    }
    if (name !== 'Power') return;
    if (payload !== '') power = payload === '1' ? 'ON' : 'OFF';
    if (hasResult) reply('RESULT', { POWER: power });
    reply('POWER', power);
  });
  connect();
  await time.pass(100);
  return { ...rig, commands };
}

const IMITATIONS: Record<string, Imitation> = {
  'numbered statuses': { statuses: ['1', '2', '10', '11'] },
  'only Status 0': { statuses: ['0'] },
  'no status, and INFO1': { info: 'INFO1' },
  'no RESULT, and INFO3': { hasResult: false, info: 'INFO3' },
};

for (const [name, options] of Object.entries(IMITATIONS))
  test(`one with ${name} is written, read and restarted`, async (context) => {
    const { site, time, on, passThrough, commands } = await imitation(context, options);
    assert.equal(site.values(), { power: 'false', 'energy-power': '12' });
    assert.is((await time.until(set(site.target(), 'power', 'true', within(3000)))).error, undefined);
    assert.equal((await time.until(get(site.target(), ['power'], within(5000)))).value, [['power', 'true']]);
    assert.is((await passThrough('Power 0', within(3000))).value, '{"POWER":"OFF"}');
    const [interpreter, id] = on();
    assert.is((await time.until(interpreter.restart!(id, site.job(within(10_000))))).error, undefined);
    assert.equal(
      commands.filter((each) => /^(Power|Restart) /.test(each)),
      ['Power 1', 'Power 0', 'Restart 1'],
    );
  });

test('one that answers only Status 0 gives its version', async (context) => {
  const { site, time } = await imitation(context, { statuses: ['0'] });
  await time.pass(3000);
  assert.is(site.target().thing.description.version, '13.1.0');
});

test('a new connection without a sign of a boot proves no restart', async (context) => {
  const { site, time, on } = await imitation(context, {});
  const [interpreter, id] = on();
  assert.instance((await time.until(interpreter.restart!(id, site.job(within(60_000))))).error, Unconfirmed);
});

test('one that answers nothing still gets each value, and confirms none', async (context) => {
  const { site, time, commands } = await imitation(context, { isMute: true });
  for (let count = 0; count < 2; count++)
    assert.instance((await time.until(set(site.target(), 'power', 'true', within(5000)))).error, Unconfirmed);
  assert.is(commands.filter((each) => each === 'Power 1').length, 2);
});

test.run();
