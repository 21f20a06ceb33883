import * as assert from 'uvu/assert';
import { nodeNameOf } from '../../src/kube/device-nodes.ts';
import { RealNodes } from '../../src/kube/real-nodes.ts';
import { KubeletVersion } from '../../src/controllers/nodes/kubelet-version.ts';
import { createLogger } from '../../src/telemetry/logger.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('a good guest, in parts');

test('kubeletVersion follows an upgrade of the API server, and outlasts its outage', async (context) => {
  const time = virtualTime(context);
  const answers = [
    new Error('away'),
    { major: '1', minor: '31+' },
    new Error('away'),
    { major: '1', minor: '31+' },
    { major: '1', minor: '38', emulationMajor: '1', emulationMinor: '37' },
  ];
  const seen: unknown[] = [];
  async function get(): Promise<any> {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    if (answer instanceof Error) throw answer;
    return answer;
  }
  const changed = () => seen.push(version.current);
  const log = createLogger('error');
  const version = new KubeletVersion({ client: { get }, release: '0.2.0', changed, log, refreshMs: 1000 });
  const running = new AbortController();
  context.defer(() => running.abort());
  void version.run(running.signal);
  await time.pass(60_000);
  assert.equal(seen, ['v1.31.0-motelet.0.2.0', 'v1.37.0-motelet.0.2.0']);
});

test('a name with dots is kept only by a device that has been given it, also while it is parked', () => {
  const nameWith = (status?: object) => nodeNameOf({ metadata: { name: 'a.b' }, spec: {}, status });
  assert.is(nameWith(), 'a-b');
  assert.is(nameWith({ pool: {} }), 'a-b');
  assert.is(nameWith({ conditions: [], assignedNodeName: 'a-b' }), 'a-b');
  assert.is(nameWith({ conditions: [], nodeName: 'a-b' }), 'a-b');
  assert.is(nameWith({ conditions: [], nodeName: 'a.b' }), 'a.b');
  assert.is(nameWith({ conditions: [] }), 'a.b');
});

test('only the first and the last real node of a zone make the gateway look at every device', () => {
  let change: (current: any, previous: any) => void = () => {};
  let count = 0;
  const realNodes = new RealNodes({ onChange: (listener) => void (change = listener) }, () => count++);
  const node = (name: string, labels = {}) => ({ metadata: { name, labels }, spec: {} });
  change({ metadata: { name: 'pi', finalizers: ['motelet.dev/device'] }, spec: {} }, undefined);
  assert.equal([count, realNodes.isEmpty], [0, true]);
  change(node('a'), undefined);
  change(node('a'), node('a'));
  change(node('b'), undefined);
  change(undefined, node('a'));
  assert.equal([count, realNodes.hasZoneKey('')], [1, true]);
  change(node('b', { 'topology.kubernetes.io/zone': 'z' }), node('b'));
  assert.equal([count, realNodes.hasZoneKey(''), realNodes.hasZoneKey(':z')], [2, false, true]);
});

test.run();
