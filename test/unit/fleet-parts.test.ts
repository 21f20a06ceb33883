import { createHash } from 'node:crypto';
import * as assert from 'uvu/assert';
import { describeResults, exitCodeOf, resultsOf } from '../../src/views/job-results.ts';
import { selectorFrom } from '../../src/command-line/label-selector.ts';
import { JobRecord } from '../../src/controllers/fleet-jobs/job-record.ts';
import { podNameFor } from '../../src/fleet/once-pod.ts';
import { matchesSelector } from '../../src/kube/selectors.ts';
import { phaseOf, type PhaseInputs } from '../../src/resources/device-phase.ts';
import { MAX_JOB_DEVICES } from '../../src/resources/fleet-job.ts';
import { DNS_LABEL_PATTERN } from '../../src/resources/names.ts';
import { suite } from '../support/suite.ts';

const test = suite('parts of the fleet');
const noise = (seed: unknown) =>
  BigInt(`0x${createHash('sha512').update(String(seed)).digest('hex')}`).toString(36);
const owner: any = { metadata: { name: 'job', namespace: 'a', uid: '1' } };

test("the record of the largest job fits etcd's limit, with names and failures that do not compress", () => {
  const record = new JobRecord();
  for (let at = 0; at < MAX_JOB_DEVICES; at++) {
    const failure = { reason: noise(-at), message: [1, 2, 3, 4, 5, 6].map((n) => noise([at, n])).join() };
    record.set(
      noise(at).slice(0, 63),
      at % 2 ? { state: 'failed', attempt: at % 7, failure } : { state: 'succeeded', attempt: 0 },
    );
  }
  const stored = record.toStored();
  assert.ok(stored.data.length < 1.3 * 2 ** 20, String(stored.data.length));
  assert.equal(JobRecord.from(stored).groups(), record.groups());
  assert.equal(JobRecord.from(stored).counts, {
    waiting: 0,
    running: 0,
    succeeded: 10_000,
    failed: 10_000,
    skipped: 0,
  });
});

test('a record of format 1 opens, and a later or damaged one is refused', () => {
  const data =
    'Vc2xCgIxEEXRX1lePYViN71fsaQYk6cEXCOZWRGW/LtoI9teONx5g4cFobhavbNAYBFcngE9yi+undANnebtAcW599YhWOhuty/lu8aUW+F0whAUvmqmQ2dckIb8H77mTJb95rAThjTSBw==';
  assert.equal(
    [...JobRecord.from({ version: 1, data }).runs],
    [
      ['b', { state: 'failed', attempt: 1, failure: { reason: 'Error', message: 'exit code 3' } }],
      ['a', { state: 'succeeded', attempt: 0 }],
    ],
  );
  assert.throws(() => JobRecord.from({ version: 2, data }), /later release/);
  assert.throws(() => JobRecord.from({ version: 1, data: data.slice(0, 40) }));
});

test("a pod's name is a host name, and differs with the job, the device and the attempt", () => {
  const long = `${'a.'.repeat(31)}a`;
  const nameOf = (uid: string, device: string, attempt: number) =>
    podNameFor({
      kind: 'FleetJob',
      owner: { metadata: { ...owner.metadata, name: long, uid } },
      device,
      attempt,
    }).name;
  const names = [
    nameOf('1', long, 0),
    nameOf('2', long, 0),
    nameOf('1', `${long}b`, 0),
    nameOf('1', long, 1),
  ];
  assert.is(new Set(names).size, 4);
  for (const name of names) assert.ok(name.length <= 63 && DNS_LABEL_PATTERN.test(name), name);
  assert.is(podNameFor({ kind: 'FleetJob', owner, device: 'pi', attempt: 0 }).name, 'job-pi-b6b9b24f92');
});

test('each phase has its place in the life cycle', () => {
  const well: PhaseInputs = {
    isDisabled: false,
    awaitsApproval: false,
    link: 'connected',
    pool: undefined,
    hasPowerSwitch: false,
    install: 'done',
    isHealthy: true,
  };
  const cases: [Partial<PhaseInputs>, string][] = [
    [{}, 'Running'],
    [{ isHealthy: false }, 'Unhealthy'],
    [{ link: 'asleep', isHealthy: false }, 'Sleeping'],
    [{ install: 'due', isHealthy: false }, 'Installing'],
    [{ install: 'failed', link: 'asleep' }, 'InstallFailed'],
    [{ link: 'silent', install: 'failed' }, 'Unknown'],
    [{ link: 'goodbye', install: 'due' }, 'Offline'],
    [{ link: 'never', install: 'due' }, 'Pending'],
    [{ awaitsApproval: true, link: 'never' }, 'AwaitingApproval'],
    [{ isDisabled: true, awaitsApproval: true }, 'Disabled'],
  ];
  for (const [facts, phase] of cases) assert.is(phaseOf({ ...well, ...facts }), phase);
});

test('selectors mean what they mean to kubectl, and a malformed or empty one selects nothing', () => {
  const labels = { site: 'north', tier: 'a', index: '' };
  for (const text of [
    'site=north',
    'site==north, tier in (a, b)',
    'site!=south,zone notin (x)',
    'tier,!spare',
    'index=',
  ])
    assert.ok(matchesSelector(selectorFrom(text), labels), text);
  for (const text of ['site=south', 'site=north,!tier', 'tier notin (a)', 'spare'])
    assert.not(matchesSelector(selectorFrom(text), labels), text);
  for (const text of [
    '',
    ' ',
    'site=north,',
    '=x',
    'site in north',
    'site in ()',
    '!a=b',
    'a=b c',
    'a>1',
    'a b',
  ])
    assert.throws(() => selectorFrom(text), /Expected a selector/, text);
});

test("a device's output can neither drive the terminal nor pass for a heading", () => {
  const record = new JobRecord();
  for (const name of ['pi-10', 'pi-2', 'evil', 'gone']) record.set(name, { state: 'succeeded', attempt: 0 });
  record.set('off', { state: 'waiting', attempt: 0 });
  const podOn = (device: string, message: string): any => ({
    metadata: podNameFor({ kind: 'FleetJob', owner, device, attempt: 0 }),
    status: { containerStatuses: [{ state: { terminated: { message } } }] },
  });
  const pods = [
    podOn('pi-10', 'ok\n'),
    podOn('pi-2', 'ok\n'),
    podOn('evil', '\x1b]0;x\x07\x9b2J\u202e\r\n== FAILED'),
  ];
  const conditions = [{ type: 'Progressing', message: 'later' }];
  const status = {
    phase: 'Running',
    record: record.toStored(),
    waitingFor: { DeviceOffline: 1 },
    conditions,
  };
  const results = resultsOf({ ...owner, status }, pods);
  assert.equal(describeResults(results).split('\n\n'), [
    '== Succeeded on 2 devices: pi-2, pi-10\n  ok',
    '== Succeeded on 1 device: evil\n  ]0;x2J\n  == FAILED',
    '== Succeeded on 1 device: gone\n(the output went with the pods)',
    '== Waiting for 1 device (1 DeviceOffline): off',
    'Running: later',
  ]);
  assert.is(exitCodeOf(results), 2);
});

test.run();
