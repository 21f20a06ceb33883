// Replays what a real kubelet did. The fixture's "about" describes the format.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { pathOf } from '../../src/kube/paths.ts';
import { Semaphore } from '../../src/kube/semaphore.ts';
import { Informer } from '../../src/kube/informer.ts';
import { createLogger } from '../../src/telemetry/logger.ts';
import type { Fleet } from './fleet.ts';
import type { Context, suite } from './suite.ts';
import { until } from './until.ts';

const WAIT = { timeoutMs: 90_000 };

export function loadCases(words: Record<'NODE' | 'IMAGE' | 'NAMESPACE', string>): any[] {
  const text = readFileSync('test/fixtures/kubelet-cases.json', 'utf8');
  return JSON.parse(
    text.replace(/\b(?:NODE|IMAGE|NAMESPACE)\b/g, (word) => words[word as keyof typeof words]),
  ).cases;
}

function asRecorded(bytes: Buffer) {
  if (bytes.length > 1024)
    return { bytes: bytes.length, sha256: createHash('sha256').update(bytes).digest('hex') };
  return isUtf8(bytes) ? String(bytes) : { hex: bytes.toString('hex') };
}

function assertFits(actual: any, expected: any, where: string) {
  const check = (holds: boolean) =>
    assert.ok(holds, `${where} is ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
  if (typeof expected !== 'object' || expected === null) return check((actual ?? null) === expected);
  if (expected.matches) return check(typeof actual === 'string' && new RegExp(expected.matches).test(actual));
  if ((expected.min ?? expected.max) !== undefined)
    return check(actual >= (expected.min ?? 0) && actual <= (expected.max ?? Infinity));
  for (const key of Object.keys(expected)) assertFits(actual?.[key], expected[key], `${where}.${key}`);
}

function factsOf({ status, isGone }: any) {
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].map(
    (container) => {
      const [state, details] = Object.entries<any>(container.state)[0]!;
      return [container.name, { ...container, ...details, state, last: container.lastState.terminated }];
    },
  );
  const conditions = (status.conditions ?? []).map(({ type, status: value }: any) => [type, value]);
  return {
    ...status,
    deleted: isGone,
    conditions: Object.fromEntries(conditions),
    containers: Object.fromEntries(containers),
  };
}

/** `lastSeen` gives a pod as a watch last showed it, also after its deletion. */
async function replay(
  fleet: Fleet,
  lastSeen: (name: string) => any,
  { name, objects, steps = [], expect }: any,
) {
  async function reach({ logs = {}, ...facts }: any, where: string) {
    await until(
      where,
      async () => {
        assertFits(factsOf(lastSeen(name)), facts, where);
        for (const [container, expected] of Object.entries(logs)) {
          const { code, bytes, stderr } = await fleet.kubectl(['logs', name, '-c', container]);
          assertFits(code === 0 ? asRecorded(bytes) : stderr, expected, `${where}.logs.${container}`);
        }
        return true;
      },
      WAIT,
    );
  }

  for (const object of objects)
    await fleet.create(`${object.kind.toLowerCase()}s` as 'pods', object.metadata.name, {
      ...object,
      metadata: { ...object.metadata, labels: { ...object.metadata.labels, 'kubelet-case': name } },
    });
  for (const [index, step] of steps.entries()) {
    if (step.wait) await reach(step.wait, `step ${index}`);
    // The recording's own pause, in which something must not happen.
    if (step.sleep) await sleep(step.sleep * 1000);
    if (!step.kubectl) continue;
    const startedAt = performance.now();
    const { code, bytes, stderr } = await fleet.kubectl(step.kubectl, { input: step.stdin });
    const seconds = (performance.now() - startedAt) / 1000;
    assertFits({ exitCode: code, stdout: asRecorded(bytes), stderr, seconds }, step.expect, `step ${index}`);
  }
  await reach(expect, 'the end');
}

/** Declares a test for each case. Most of a case is waiting, so `atOnce` of them overlap. */
export function replayAll(
  test: ReturnType<typeof suite>,
  cases: any[],
  atOnce: number,
  setUp: (context: Context) => Promise<Fleet>,
) {
  const outcomes = new Map<string, Promise<void>>();
  test.before(async (context) => {
    const fleet = await setUp(context);
    const lastSeen = new Map<string, object>();
    const pods = new Informer<any>(fleet.admin, createLogger('silent'), { path: pathOf('pods') });
    pods.onChange((current, previous) =>
      lastSeen.set((current ?? previous).metadata.name, current ?? { ...previous, isGone: true }),
    );
    const stopping = new AbortController();
    const watching = pods.run(stopping.signal);
    context.defer(() => (stopping.abort(), watching));

    const slots = new Semaphore(atOnce);
    for (const each of cases.filter(({ name }) => name.includes(process.env.ONLY ?? ''))) {
      const outcome = slots.use('lease', () => replay(fleet, (name) => lastSeen.get(name), each));
      outcome.catch(() => {});
      outcomes.set(each.name, outcome);
    }
  });
  for (const { name } of cases) test(name, () => outcomes.get(name));
}
