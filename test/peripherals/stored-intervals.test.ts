import assert from 'node:assert/strict';
import { deviceSpecOf } from '../../src/controllers/peripherals/device-spec.ts';
import { peripheralStatus } from '../../src/controllers/peripherals/peripheral-status.ts';
import { peripheralDefinition } from '../../src/resources/peripheral.ts';
import { suite } from '../support/suite.ts';

const test = suite('intervals that were stored before their ranges were checked');

test('the nearest limit is used, and the status says so', () => {
  const given = { deviceName: 'pi', connector: { method: 'own' }, sampleInterval: '48h', timeout: '1m' };
  const peripheral: any = { metadata: { name: 'old' }, spec: peripheralDefinition.spec.parse(given) };
  const { sampleMs, timeoutMs } = deviceSpecOf(peripheral);
  assert.deepEqual([sampleMs, timeoutMs], [48 * 3_600_000, 20_000]);
  const device: any = { presence: {}, isPresent: true };
  const reported = { state: 'Connected' as const, message: '', values: new Map(), refused: new Map() };
  const { state, message } = peripheralStatus(peripheral, device, reported);
  assert.deepEqual(
    [state, message],
    ['Connected', 'timeout is past its limit of 20s, which is used in its place'],
  );
});

test.run();
