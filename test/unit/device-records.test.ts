import * as assert from 'uvu/assert';
import { credentialPatch } from '../../src/identity/credentials.ts';
import { authStatusOf, MAX_REVOKED, recordFor } from '../../src/identity/device-record.ts';
import { surplusOf } from '../../src/controllers/enrolment-records/enrolment-record-controller.ts';
import { suite } from '../support/suite.ts';

const test = suite("a device's record");

const hash = (number: number) => `sha256:${String(number).padStart(64, '0')}`;
const password = (number: number) => `password:${hash(number)}`;

function device(listed: number[], change?: object, uid = 'first'): any {
  const spec = { auth: { publicKeys: [], passwordHashes: listed.map(hash) } };
  const bare: any = { metadata: { uid }, spec };
  return change ? { spec, metadata: { uid, ...credentialPatch(bare, change, {}).metadata } } : bare;
}

/** Also shows that taking a state in twice changes nothing. */
function after(...states: any[]) {
  return states.reduce((stored, state) => {
    const record = recordFor(state, stored);
    assert.equal(recordFor(state, record), record);
    return record;
  }, undefined);
}

test('beyond the limit the oldest revocations go, but not one that the spec lists', () => {
  const changes = Array.from({ length: MAX_REVOKED + 2 }, (_, at) => device([0], { revoke: [password(at)] }));
  const { revoked, accepted } = after(...changes);
  assert.equal(
    [revoked.length, revoked.slice(0, 2), accepted],
    [MAX_REVOKED, [password(0), password(3)], []],
  );
});

test('a granted password that Git has listed ends when Git takes it out, unless for a revoked one', () => {
  const rotated = [device([1]), device([1], { grant: [password(2)], revoke: [password(1)] }), device([2])];
  assert.equal(after(...rotated, device([3])).accepted, [password(3)]);
  assert.equal(after(...rotated, device([1])).accepted, [password(2)]);
});

test('the newest password is the last to come, whether by a command or from Git', () => {
  const { accepted } = after(device([1]), device([1], { grant: [password(2)] }), device([1, 3]));
  assert.equal(accepted, [1, 2, 3].map(password));
});

test('approval is for the hardware that had the name, and only until other hardware has it', () => {
  const again = [device([1]), device([], undefined, 'second')];
  assert.is(authStatusOf(after(...again))?.approval, 'Needed');
  assert.equal(after(...again, device([], { approve: true }, 'second')).accepted, [password(1)]);
  assert.equal(
    after(...again, device([2], undefined, 'second'), device([2], { approve: true }, 'second')).accepted,
    [password(2)],
  );
  assert.equal(
    after(...again, device([], { revokeOthers: true }, 'second'), device([1], { approve: true }, 'second'))
      .accepted,
    [],
  );
});

function marked(listed: number[], change?: object) {
  const each = device(listed, change);
  each.spec.auth.revoked = true;
  return each;
}

test('the mark revokes what is on record, though an apply has listed it again before a gateway looked', () => {
  assert.equal(after(device([1]), marked([1]), device([1])).accepted, []);
  assert.equal(after(device([1]), marked([]), marked([2])).accepted, [password(2)]);
  assert.equal(after(device([1]), marked([]), marked([2]), marked([]), marked([2])).accepted, []);
});

test('after a revocation from before the records, the first list to come back is the old one', () => {
  assert.equal(after(marked([]), marked([1]), device([1])).accepted, []);
  assert.equal(after(marked([]), marked([1]), marked([2])).accepted, [password(2)]);
  assert.equal(after(marked([]), marked([2], { grant: [password(2)] }), marked([2])).accepted, [password(2)]);
  assert.equal(after(marked([1])).accepted, [password(1)], 'one that is in at the upgrade stays in');
});

test('a change that was copied to another EdgeDevice grants nothing, and a damaged one does nothing', () => {
  const copied = device([], { grant: [password(1)] });
  copied.metadata.uid = 'second';
  assert.equal(after(copied).accepted, []);
  for (const text of ['{', 'null', '{"version":2}', '{"version":1,"uid":"first","grant":["password:x"]}']) {
    const damaged = device([1]);
    damaged.metadata.annotations = { 'motelet.dev/credentials': text };
    assert.equal(after(damaged).accepted, [password(1)]);
  }
});

test('of too many records of deleted devices the oldest go, and those that revoke last', () => {
  const record = (deleted: string, revoked: string[]): any => ({ spec: { deleted, device: { revoked } } });
  const all = [record('2003', []), record('2001', ['key']), record('2002', [])];
  assert.equal(surplusOf([...all], 3), []);
  assert.equal(surplusOf([...all], 1), [all[2], all[0]]);
});

test.run();
