import assert from 'node:assert/strict';
import type { Cluster } from '../../src/controllers/cluster.ts';
import { recordDiscoveries } from '../../src/controllers/peripherals/discoveries.ts';
import type { EdgeDevice } from '../../src/resources/edge-device.ts';
import type { Peripheral } from '../../src/resources/peripheral.ts';
import { suite } from '../support/suite.ts';

const test = suite('the limit on discovered peripherals');

test('a device discovers 1024 over all its lists, and no more', async () => {
  const existing = new Map<string, Peripheral>();
  const cluster = {
    client: { create: async (_: string, body: Peripheral) => body },
    peripherals: { get() {}, remember: (made: Peripheral) => existing.set(made.metadata.name, made) },
  } as unknown as Cluster;
  const device = { metadata: { namespace: 'edge', name: 'greedy', uid: '1' } } as EdgeDevice;
  function discover(from: number, length: number) {
    const connector = { method: 'my-own', target: '', params: {} };
    const found = Array.from({ length }, (_, at) => ({ id: `tty-${from + at}`, class: 'tty', connector }));
    return recordDiscoveries(cluster, device, found, existing);
  }
  assert.equal(await discover(0, 1000), undefined);
  assert.equal((await discover(1000, 30))?.reason, 'TooManyPeripherals');
  assert.equal(existing.size, 1024);
});

test.run();
