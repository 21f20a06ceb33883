import { NEVER } from 'rxjs';
import * as assert from 'uvu/assert';
import { PodStatusCache } from '../../src/controllers/pods/full/pod-status-cache.ts';
import { suite } from '../support/suite.ts';

const test = suite('the pod status cache');

test('pods in doubt share a list, but only one that was asked for after the doubt and on this session', () => {
  const cache = new PodStatusCache({ changed() {}, synced() {}, event() {} });
  const unanswered: ((changes: object) => void)[] = [];
  const list = (_known: unknown, onReply: (typeof unanswered)[number]) =>
    new Promise(() => unanswered.push(onReply));
  const connect = () =>
    cache.attach({
      isOpen: true,
      pods: { matchesHandshake: () => true, reports$: NEVER, events$: NEVER, list },
    } as any);
  const answer = () => unanswered.shift()!({ reports: [], stale: [] });
  const pods: any[] = [{}, {}, {}];
  const verdicts = () => [...pods.map((pod) => cache.confirm(pod)), unanswered.length];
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
