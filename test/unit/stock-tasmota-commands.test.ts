import * as assert from 'uvu/assert';
import { get, operate, set } from '../../src/stock/commands.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../../src/stock/errors.ts';
import { NEVER } from '../support/stock/site.ts';
import { tasmotaSite, within } from '../support/stock/tasmota.ts';
import { suite } from '../support/suite.ts';

const test = suite('Tasmota: commands');

for (const repliesByName of [false, true])
  test(`each costs one message, with SetOption4 ${Number(repliesByName)}`, async (context) => {
    const { site, time, plug, passThrough } = tasmotaSite(context, { isShared: true });
    const { commands } = await plug({ repliesByName, relays: 2, hasLight: true });
    commands.length = 0;
    const target = site.target();
    const all = await time.until(
      Promise.all([
        set(target, 'power1', 'true', NEVER),
        set(target, 'dimmer', '30', NEVER),
        operate(target, 'toggle1', '', NEVER),
      ]),
    );
    assert.equal(all.value, [undefined, undefined, '{"POWER1":"OFF"}']);
    assert.is((await passThrough('Power ON')).value, '{"POWER1":"ON"}');
    assert.equal(commands, ['Power1 1', 'Dimmer 30', 'Power1 2', 'Power ON']);
    const { error } = await passThrough('Frobnicate secret');
    assert.instance(error, Refused);
    assert.is(error.message, 'the device answered Frobnicate with {"Command":"Unknown"}');
    assert.instance((await passThrough('Power7 ON')).error, Refused);
  });

test('get asks for fresh values', async (context) => {
  const { site, time, plug } = tasmotaSite(context);
  const { firmware } = await plug();
  firmware.state.power[0] = true;
  const { value } = await time.until(get(site.target(), ['power', 'energy-power'], NEVER));
  assert.equal(value?.[0], ['power', 'true']);
  assert.ok(Number(value?.[1]?.[1]) > 50);
});

test('Status 0 and Backlog give all their replies', async (context) => {
  const { plug, passThrough } = tasmotaSite(context);
  await plug();
  const status = (await passThrough('Status 0')).value!.split('\n');
  assert.equal([status.length, Object.keys(JSON.parse(status[9]!))], [10, ['StatusSTS']]);
  const backlog = await passThrough('Backlog Power ON; Delay 100; Status 7; Power OFF');
  assert.match(backlog.value!, /^{"POWER":"ON"}\n{"Delay":100}\n{"StatusTIM".*\n{"POWER":"OFF"}$/);
  assert.instance((await passThrough('Backlog Frobnicate; Power ON')).error, Refused);
  assert.is((await passThrough('Power')).value, '{"POWER":"ON"}');
});

test('a command that answers under another name, or not at all, ends with a later question', async (context) => {
  const { site, time, plug, passThrough } = tasmotaSite(context);
  const linked = await plug();
  linked.loses = (topic) => topic.endsWith('RESULT');
  assert.is((await passThrough('Publish a b')).value, '');
  setTimeout(() => site.publish('stat/tasmota_C0FFEE/RESULT', { NAME: 'Generic' }), 50);
  assert.is((await passThrough('Template')).value, '{"NAME":"Generic"}');
  assert.instance((await time.until(operate(site.target(), 'toggle', '', NEVER))).error, Unconfirmed);
});

test('what is no command is not sent', async (context) => {
  const { site, plug, passThrough } = tasmotaSite(context);
  await plug();
  site.sent.length = 0;
  for (const line of [
    'Switch.Set on',
    'Power/x 1',
    'A+ 1',
    'A#',
    `Rule1 ${'x'.repeat(1000)}`,
    'Backlog2 Power 1',
  ])
    assert.instance((await passThrough(line)).error, Unsupported, line);
  assert.equal(site.sent, []);
});

test("a late reply or refusal is not taken for the next command's", async (context) => {
  const { time, plug, passThrough, on } = tasmotaSite(context);
  const linked = await plug();
  const [interpreter, id] = on();
  for (const [first, expected] of [
    ['Power 2', '{"POWER":"OFF"}'],
    ['Frobnicate', '{"POWER":"ON"}'],
  ] as const) {
    const release = linked.stall();
    assert.instance((await passThrough(first, within(1000))).error, Unconfirmed);
    // Nothing that acts leaves while the device is not known to be past the first, however often it is tried.
    for (let count = 0; count < 3; count++)
      assert.instance((await passThrough('Power 2', within(1000))).error, NotSent);
    const next = interpreter.passThrough!(id, ['Power', '2'], NEVER);
    await time.pass(500);
    release();
    assert.is((await time.until(next)).value, expected);
  }
  assert.is(linked.commands.filter((each) => each === 'Power 2').length, 3);
});

test('commands that were lost do not cost later ones their replies', async (context) => {
  const { plug, passThrough } = tasmotaSite(context);
  const linked = await plug();
  linked.isDeaf = true;
  for (let count = 0; count < 12; count++) assert.ok((await passThrough('Power 1', within(3000))).error);
  linked.isDeaf = false;
  assert.is((await passThrough('Power 2')).value, '{"POWER":"ON"}');
});

test('a command whose connection ends is unconfirmed, and never sent again', async (context) => {
  const { time, plug, passThrough } = tasmotaSite(context);
  const linked = await plug();
  linked.loses = (topic) => topic.startsWith('stat/');
  setTimeout(() => linked.firmware.loseLink(), 100);
  assert.instance((await passThrough('Power 2')).error, Unconfirmed);
  await time.pass(60_000);
  assert.equal(linked.firmware.state.power, [true]);
});

test('the relays that a device publishes as it wakes are no reply', async (context) => {
  const { plug, passThrough } = tasmotaSite(context);
  await plug({ deepSleepSeconds: 60 }, 80_000);
  assert.is((await passThrough('Power 2')).value, '{"POWER":"ON"}');
});

test("on a site's broker, the reply to another host's command is not taken for ours", async (context) => {
  const { site, plug, passThrough } = tasmotaSite(context, { isShared: true });
  await plug({ topic: 'hall' });
  const fromOther = (name: string, payload: string) =>
    site.host.link.publish(`cmnd/hall/${name}`, Buffer.from(payload), false);
  // It is ahead of ours at the broker, and we hear of it only after ours has left.
  const publish = site.host.link.publish.bind(site.host.link);
  site.host.link.publish = (...ours) => {
    site.host.link.publish = publish;
    fromOther('Frobnicate', '');
    fromOther('POWER', 'ON');
    publish(...ours);
  };
  assert.is((await passThrough('Power 2')).value, '{"POWER":"OFF"}');
});

test('a stored value proves no write', async (context) => {
  const { site, time, plug } = tasmotaSite(context, { isShared: true });
  const linked = await plug({ topic: 'hall' });
  linked.isDeaf = true;
  const writing = set(site.target(), 'power', 'true', within(5000));
  await time.pass(100);
  site.publish('stat/hall/RESULT', { POWER: 'ON' }, { isRetained: true });
  site.publish('stat/hall/POWER', 'ON', { isRetained: true });
  assert.instance((await time.until(writing)).error, Unconfirmed);
});

test.run();
