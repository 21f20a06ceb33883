import { NEVER } from 'rxjs';
import * as assert from 'uvu/assert';
import { clearanceOf } from '../../src/pods/full/clearance.ts';
import { HeldPods } from '../../src/pods/full/held-pods.ts';
import { encodeBody, wire } from '../../src/protocol/envelope.ts';
import { digestOf } from '../../src/protocol/pod-hashes.ts';
import { CLEARED_ANNOTATION } from '../../src/resources/names.ts';
import { suite } from '../support/suite.ts';

const test = suite("a fleet pod's clearance");

const clearedPod = (uid: string, deletionTimestamp?: string): any => ({
  metadata: { uid, deletionTimestamp, annotations: { [CLEARED_ANNOTATION]: 'this-run' } },
  status: {},
});
const deletedPod = (uid: string) => clearedPod(uid, '2026-01-01T00:00:00Z');

/** A device that held no pod when it connected. */
function emptyDevice() {
  const held = new HeldPods({ changed() {}, synced() {}, event() {} });
  const lists: ((body: Uint8Array) => void)[] = [];
  const call = (_command: unknown, _kind: unknown, onReply: (typeof lists)[number]) =>
    new Promise(() => lists.push(onReply));
  const connect = () =>
    held.attach({
      can: () => true,
      instances: ['this-run'],
      podsDigest: digestOf([]),
      podReports$: NEVER,
      podEvents$: NEVER,
      channel: { isOpen: true, call },
    } as any);
  function answer(...started: string[]) {
    const reports = started.map((uid) => encodeBody(wire.PodReport, { uid, permitted: true }));
    lists.shift()!(encodeBody(wire.PodReportsMsg, { reports }));
  }
  connect();
  return { held, lists, connect, answer };
}

test('a pod that is to be started costs no question', () => {
  const { held, lists } = emptyDevice();
  assert.equal([clearanceOf(clearedPod('new'), held), lists.length], ['unused', 0]);
});

test('a deleted pod that the last replica has started since the device was listed is not called unused', () => {
  const { held, answer } = emptyDevice();
  const pod = deletedPod('started');
  assert.is(clearanceOf(pod, held), 'unknown');
  answer('started');
  assert.is(clearanceOf(pod, held), 'perhaps used');
});

test('deleted pods share a list, but only one that was asked for after the doubt and on this link', () => {
  const { held, lists, connect, answer } = emptyDevice();
  const pods = ['first', 'second', 'third'].map(deletedPod);
  const verdicts = () => [...pods.map((pod) => clearanceOf(pod, held)), lists.length];
  assert.equal(verdicts(), ['unknown', 'unknown', 'unknown', 1]);
  answer();
  assert.equal(verdicts(), ['unused', 'unknown', 'unknown', 1]);
  answer();
  assert.equal(verdicts(), ['unused', 'unused', 'unused', 0]);
  connect();
  assert.equal(verdicts(), ['unknown', 'unknown', 'unknown', 1]);
});

test.run();
