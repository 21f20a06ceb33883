import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { ARHAT, startArhat } from '../support/arhat.ts';
import { NO_ARHAT, startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { measureIdleLink, scraperFor } from '../support/idle-link.ts';
import { isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('metrics');
const EVERY_SECOND = { node: { metrics: { interval: '1s' } } };
let fleet: Fleet;
/** Straight to the kubelet port: the API server's node proxy refuses loopback. */
let scrape: (path: string) => Promise<string>;

test.before(async (context) => {
  fleet = await startFleet(context);
  scrape = await scraperFor(fleet);
  await startDevice(context, fleet, 'agent', await fleet.addDevice('agent', EVERY_SECOND));
});

test("the path in the Node's annotation gives metrics-server the node's and the pods' usage", async (context) => {
  await fleet.runPod('busy', 'agent', 'while :; do head -c 3000000 /dev/zero | cksum; sleep 0.2; done');
  context.defer(async () => (await fleet.remove('pods', 'busy'), fleet.gone('pods', 'busy')));
  const path = (await fleet.get('nodes', 'agent')).metadata.annotations[
    'metrics.k8s.io/resource-metrics-path'
  ];
  const sample = async (series: string) => {
    const line = (await scrape(path)).split('\n').find((each) => each.startsWith(series));
    return line?.split(' ').slice(-2).map(Number) as [value: number, time: number] | undefined;
  };
  const busy = 'container_cpu_usage_seconds_total{container="main",namespace="default",pod="busy"}';
  for (const series of ['node_cpu_usage_seconds_total', busy]) {
    const first = await until(`a sample of ${series}`, () => sample(series));
    await until('a later and higher one', async () =>
      (await sample(series))!.every((number, index) => number > first[index]!),
    );
  }
  assert.ok((await sample('node_memory_working_set_bytes'))![0] > 2 ** 24);
  assert.ok((await sample('container_memory_working_set_bytes{container="host"'))![0] > 2 ** 24);

  const { node, pods } = JSON.parse(await scrape('/stats/nodes/agent/summary'));
  assert.ok(node.cpu.usageNanoCores > 0 && node.fs.availableBytes < node.fs.capacityBytes);
  assert.equal(pods.map(({ podRef }: any) => podRef.name).sort(), ['agent', 'busy']);
});

test('a device reports only while it is scraped, and a scrape never reaches the link', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('thrifty', EVERY_SECOND));
  device.status.agent = { capabilities: ['usage'] };
  await device.connect();
  await fleet.when('pods', 'thrifty', isReady);
  const intervals = () =>
    device.commands
      .filter(({ kind }) => kind === Cmd.USAGE_WATCH)
      .map(({ payload }) => wire.UsageWatchCmd.decode(payload).intervalMs);
  assert.equal(intervals(), []);
  assert.not.match(await scrape('/metrics/nodes/thrifty/resource'), /^node_/m);
  await until('the request for reports', () => intervals().length > 0);
  device.send({
    kind: Msg.USAGE,
    complete: true,
    payload: wire.UsageMsg.encode({ cpuMs: 1500, memoryKib: 2 }).finish(),
  });
  await until('the sample', async () =>
    /^node_cpu_usage_seconds_total 1.5 /m.test(await scrape('/metrics/nodes/thrifty/resource')),
  );
  for (let count = 0; count < 20; count++)
    assert.match(await scrape('/metrics/nodes/thrifty/resource'), /^node_memory_working_set_bytes 2048 /m);
  await until('the reports to be called off', () => intervals().length > 1);
  assert.equal([intervals(), device.commands.length], [[1000, 0], 3]);
});

test('/pods lists the pods of that node alone', async (context) => {
  await startDevice(context, fleet, 'basic', await fleet.addDevice('other'));
  const { kind, items } = JSON.parse(await scrape('/pods/nodes/other'));
  assert.equal([kind, items.map(({ metadata }: any) => metadata.name)], ['PodList', ['other']]);
});

test("our agent's own metrics come on request, from the collectors that the EdgeDevice names", async () => {
  assert.match(
    await scrape('/metrics/nodes/agent/device'),
    /^node_network_receive_bytes_total\{device="lo"\} \d+$/m,
  );
  await fleet.patch('edgedevices', 'agent', { spec: { node: { metrics: { collect: ['loadavg'] } } } });
  const narrowed = await until('fewer series', async () => {
    const metrics = await scrape('/metrics/nodes/agent/device');
    return !metrics.includes('node_network') && metrics;
  });
  assert.match(narrowed, /^node_load1 [\d.]+$/m);
  await fleet.patch('edgedevices', 'agent', { spec: { node: { metrics: { collect: ['weather'] } } } });
  await until('the refusal', async () =>
    (await scrape('/metrics/nodes/agent/device')).includes('no collector "weather"'),
  );
});

test('a basic device is asked for metrics only if that will not crash it', async (context) => {
  const device = (await startDevice(context, fleet, 'basic', await fleet.addDevice('fragile')))!;
  assert.match(await scrape('/metrics/nodes/fragile/device'), /arhat needs extension.enabled/);
  assert.equal(device.crashes, []);
  const { conversations } = JSON.parse(readFileSync('test/fixtures/wire-vectors.json', 'utf8'));
  device.metrics = Buffer.from(
    conversations.find(({ name }: any) => name === 'metrics').envelopes.at(-1).envelope.payload,
    'hex',
  );
  assert.match(
    await scrape('/metrics/nodes/fragile/device'),
    /^# TYPE node_load1 gauge\nnode_load1 [\d.]+$/m,
  );
});

if (ARHAT) {
  test('the real arhat gives its metrics with extensions on, and survives the question with them off', async (context) => {
    for (const extensions of [true, false]) {
      const login = await fleet.addDevice(`arhat-${extensions}`);
      startArhat(context, login, { extensions });
      await fleet.when('pods', login.name, isReady);
      assert.match(
        await scrape(`/metrics/nodes/${login.name}/device`),
        extensions ? /^node_cpu_seconds_total\{cpu="0",mode="idle"\} \d/m : /extension.enabled/,
      );
      assert.is((await fleet.kubectl(['exec', login.name, '--', 'true'])).code, 0);
    }
  });
} else {
  test.optional('the real arhat gives its metrics', NO_ARHAT);
}

test(
  'an idle device with five pods that is scraped uses under 15 MB a month, and causes no status write',
  async (context) => {
    const { megabytesAMonth, statusWrites } = await measureIdleLink(context, await startFleet(context), {
      reports: 3,
      speedUp: 30,
    });
    assert.ok(megabytesAMonth > 5 && megabytesAMonth < 15, `${megabytesAMonth} MB`);
    assert.is(statusWrites, 0);
  },
  { timeoutMs: 180_000 },
);

test.run();
