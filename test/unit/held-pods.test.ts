import { NEVER } from 'rxjs';
import * as assert from 'uvu/assert';
import { PodStatusCache } from '../../src/controllers/pods/full/pod-status-cache.ts';
import { digestOf } from '../../src/protocol/pod-hashes.ts';
import { suite } from '../support/suite.ts';

const test = suite('the pods that a device holds');

test('pods in doubt share a list, but only one that was asked for after the doubt and on this link', () => {
  const held = new PodStatusCache({ changed() {}, synced() {}, event() {} });
  const unanswered: ((body: Uint8Array) => void)[] = [];
  const call = (_command: unknown, _kind: unknown, onReply: (typeof unanswered)[number]) =>
    new Promise(() => unanswered.push(onReply));
  const connect = () =>
    held.attach({
      can: () => true,
      podsDigest: digestOf([]),
      podReports$: NEVER,
      podEvents$: NEVER,
      channel: { isOpen: true, call },
    } as any);
  const answer = () => unanswered.shift()!(new Uint8Array());
  const pods: any[] = [{}, {}, {}];
  const verdicts = () => [...pods.map((pod) => held.confirm(pod)), unanswered.length];
  connect();
  assert.equal(verdicts(), [false, false, false, 1]);
  answer();
  assert.equal(verdicts(), [true, false, false, 1]);
  answer();
  assert.equal(verdicts(), [true, true, true, 0]);
  connect();
  assert.equal(verdicts(), [false, false, false, 1]);
});

test.run();
