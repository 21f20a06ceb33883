import * as assert from 'uvu/assert';
import { serveExec } from '../../devices/agent/exec.ts';
import { millisecondsSince } from '../../devices/agent/pods/timestamp.ts';
import { PodStore } from '../../devices/state/pod-store.ts';
import { Pods } from '../../devices/agent/pods/pods.ts';
import { servePortForward } from '../../devices/agent/access/port-forward.ts';
import { conditionsFor, measure } from '../../devices/system/pressure.ts';
import { clockFor } from '../../src/controllers/pods/full/reported-progress.ts';
import { CmdKind, encodeBody, wire } from '../../src/protocol/envelope.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import type { PodRecord } from '../../devices/agent/pods/pod-record.ts';

const test = suite('the agent');
const MIB = 2 ** 20;
const { HEALTHY, UNHEALTHY } = wire.NodeConditions.Health;
const refusalOf = (work: unknown) =>
  Promise.resolve(work).then(
    () => 'allowed',
    ({ message }) => message,
  );

function podsWith(allow: 'host'[]) {
  const store = new PodStore<PodRecord>(scratchDirectory());
  const pods = new Pods({ store, allow, runtimes: {} as any, log: { info() {}, warn() {} }, report() {} });
  const put = (spec: wire.PodSpec.$Properties) =>
    pods.calls[CmdKind.POD_PUT]!(encodeBody(wire.PodPutCmd, { spec: encodeBody(wire.PodSpec, spec) }));
  return { store, put };
}

test('it enforces --allow itself, whatever the gateway sends', async () => {
  const exec = (request: object, allow: string[]) =>
    serveExec(encodeBody(wire.ExecOrAttachCmd, request), {} as any, { allow, pods: new Set() } as any);
  const forward = (address: string, allow: any[]) =>
    servePortForward(
      encodeBody(wire.PortForwardCmd, { network: 'tcp', address }),
      {} as any,
      { allow } as any,
    );
  assert.match(await refusalOf(exec({ command: ['true'] }, ['host'])), /add "exec"/);
  assert.match(await refusalOf(exec({ command: ['true'], podUid: 'a' }, ['exec'])), /add "host"/);
  assert.match(await refusalOf(exec({ command: ['true'], job: true }, ['exec'])), /add "host"/);
  assert.match(await refusalOf(forward('', ['exec'])), /add "port-forward"/);
  assert.match(
    await refusalOf(forward('elsewhere.invalid', ['port-forward'])),
    /only TCP ports on the loopback/,
  );
  assert.match(await refusalOf(podsWith([]).put({ uid: 'a' })), /add "host"/);
});

test('names from the gateway cannot lead out of the state directory', async () => {
  const { store, put } = podsWith(['host']);
  assert.match(await refusalOf(put({ uid: '../outside' })), /not a pod UID/);
  assert.match(
    await refusalOf(put({ uid: 'a', containers: [{ name: '../outside' }] })),
    /not a container name/,
  );
  assert.equal(store.uids(), []);
});

test('a record from a later agent is not taken for one of ours', () => {
  const store = new PodStore<PodRecord>(scratchDirectory());
  store.save('a', { version: 2 } as any);
  assert.throws(() => store.load('a'), /version 2, from a later agent/);
});

test('pressure is measured, and does not flap at the edge', () => {
  const real = measure(scratchDirectory());
  for (const { total, available } of Object.values(real)) assert.ok(available > 0 && available <= total);
  const withMemory = (mib: number) => ({ ...real, memory: { total: 4096 * MIB, available: mib * MIB } });
  const short = conditionsFor(withMemory(99));
  const verdicts = [
    conditionsFor(withMemory(101)),
    short,
    conditionsFor(withMemory(101), short),
    conditionsFor(withMemory(130), short),
  ];
  assert.equal(
    verdicts.map(({ memory }) => memory),
    [HEALTHY, UNHEALTHY, UNHEALTHY, HEALTHY],
  );
  assert.is(conditionsFor({ ...real, pid: { total: 32768, available: 10 } }).pid, UNHEALTHY);
});

test('a deadline is not brought on by the clock being set', () => {
  const in1970 = { bootId: 'a', uptimeMs: 1000, clockMs: 1000 };
  const today = Date.UTC(2026, 0);
  assert.is(millisecondsSince(in1970, { bootId: 'a', uptimeMs: 6000, clockMs: today }), 5000);
  assert.is(millisecondsSince(in1970, { bootId: 'b', uptimeMs: 300, clockMs: today }), 300);
  assert.is(
    millisecondsSince({ ...in1970, clockMs: today }, { bootId: 'b', uptimeMs: 300, clockMs: today + 9000 }),
    9000,
  );
});

test("a device's times are corrected for its clock, and kept within the pod's life", () => {
  const pod = { metadata: { creationTimestamp: '2024-01-01T00:00:00Z' } } as any;
  assert.is(clockFor(pod, Date.UTC(2024, 0))(60_000), '2024-01-01T00:01:00Z');
  assert.is(clockFor(pod, 0)(60_000), '2024-01-01T00:00:00Z');
  assert.ok(Date.parse(clockFor(pod, 0)(2 ** 63)) <= Date.now());
});

test.run();
