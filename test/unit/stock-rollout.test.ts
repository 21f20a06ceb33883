import * as assert from 'uvu/assert';
import { judge } from '../../src/controllers/fleet-jobs/verdict.ts';
import { QUEUED } from '../../src/resources/names.ts';
import { suite } from '../support/suite.ts';

const test = suite('a rollout over devices that go offline with their job');
const LEFT_AT = Date.parse('2026-01-01T00:00:00Z');

function verdictAfter(minutes: number, capabilities: string[], succeeded: number) {
  const status = {
    agent: { capabilities },
    connection: { connected: false, since: new Date(LEFT_AT).toISOString() },
  };
  const containerStatuses = [{ name: 'main', containerID: 'motelet://1.0', state: { running: {} } }];
  const pod = { metadata: {}, spec: {}, status: { phase: 'Running', startTime: 'then', containerStatuses } };
  const rollout: any = {
    job: {
      metadata: { creationTimestamp: new Date(LEFT_AT).toISOString() },
      spec: { rollout: { canary: 1, maxConcurrent: 1, maxFailures: 0 } },
    },
    record: { counts: { succeeded, failed: 0, running: 1, waiting: 1 } },
    starting: new Set(),
    underway: [{ device: 'plug', pod, entry: { device: { status } } }],
    waiting: (reason: string) => new Set(reason === QUEUED ? ['next'] : []),
  };
  const { reason, slots } = judge(rollout, LEFT_AT + minutes * 60_000);
  return [reason, slots];
}

test('a stock device is waited for, and keeps its slot when it does not return', () => {
  assert.equal(verdictAfter(1, ['stock'], 0), ['Canary', 0]);
  assert.equal(verdictAfter(1, ['stock'], 1), ['Rolling', 0]);
  assert.equal(verdictAfter(16, ['stock'], 0), ['WaitingForDevices', 0]);
  assert.equal(verdictAfter(16, ['stock'], 1), ['WaitingForDevices', 0]);
});

test('any other gives its slot up, unless it is the canary', () => {
  assert.equal(verdictAfter(1, ['pods'], 0), ['WaitingForDevices', 0]);
  assert.equal(verdictAfter(1, ['pods'], 1), ['Rolling', 1]);
});

test.run();
