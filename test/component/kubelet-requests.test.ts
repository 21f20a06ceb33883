import assert from 'node:assert/strict';
import type { IncomingMessage } from 'node:http';
import { PassThrough } from 'node:stream';
import { ReviewCache } from '../../src/kubelet/access/review-cache.ts';
import type { NodeUsage, TerminalSize } from '../../src/kubelet/backend.ts';
import { LIMITS } from '../../src/kubelet/limits.ts';
import { parseCommandQuery, parseLogQuery, parsePorts } from '../../src/kubelet/query.ts';
import { resourceMetrics } from '../../src/kubelet/reports/resource-metrics.ts';
import { statsSummary } from '../../src/kubelet/reports/summary.ts';
import { routeOf } from '../../src/kubelet/route.ts';
import { followResizes } from '../../src/kubelet/streams/resize.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('kubelet requests and reports');
const query = (text: string) => new URLSearchParams(text);
const route = (url: string, headers = {}, isUpgrade = false) =>
  routeOf({ method: 'GET', url, headers } as IncomingMessage, isUpgrade);

test("paths need the kubelet's subresources and verbs", () => {
  const expected = {
    '/containerLogs/ns/pod/main?follow=true': 'logs get proxy',
    '/exec/ns/pod/main': 'exec create proxy',
    '/attach/ns/pod/main': 'attach create proxy',
    '/portForward/ns/pod': 'port-forward create proxy',
    '/metrics/nodes/a/resource': 'report get metrics',
    '/stats/summary/': 'report get stats',
    '/pods/nodes/a': 'report get pods,proxy',
    '/healthz': 'health get healthz,proxy',
    '/logs/': 'unknown get log',
    '/metrics/../exec/ns/pod/main': 'unknown get metrics',
    '/constructor': 'unknown get proxy',
    '*': 'unknown get proxy',
  };
  for (const [path, needs] of Object.entries(expected)) {
    const { kind, verb, subresources } = route(path);
    assert.equal(`${kind} ${verb} ${subresources.join()}`, needs, path);
  }
});

test('X-Forwarded-Uri names the node, but not on an upgrade', () => {
  for (const name of ['a', 'a:10250', 'https:a:10250', 'https:a:']) {
    assert.equal(route('/pods', { 'x-forwarded-uri': `/api/v1/nodes/${name}/proxy/pods` }).node, 'a');
  }
  assert.equal(
    route('/exec/n/p/c', { 'x-forwarded-uri': '/api/v1/nodes/a/proxy/exec' }, true).node,
    undefined,
  );
});

test('sinceSeconds counts back from now', () => {
  assert.equal(parseLogQuery(query('sinceSeconds=3'), 10_000).since, 7000);
});

test('a bad parameter is refused by name', () => {
  const bad = [
    'follow=yes',
    'previous=',
    'timestamps=2',
    'tailLines=-1',
    'tailLines=1.5',
    'limitBytes=0',
    'sinceSeconds=0',
    'sinceTime=yesterday',
    'sinceTime=2020-13-01T00:00:00Z',
    'sinceTime=2020-01-01T00:00:00Z&sinceSeconds=1',
    'stream=Stderr',
  ];
  for (const text of bad) {
    assert.throws(() => parseLogQuery(query(text), 0), {
      kind: 'invalid',
      message: new RegExp(text.split('=')[0]!),
    });
  }
  assert.throws(() => parseCommandQuery(query('output=1'), 'exec'), /a command/);
  assert.throws(() => parseCommandQuery(query('error=1&tty=1'), 'attach'), /at least one/);
  for (const text of ['', 'port=0', 'port=65536', 'port=http', 'port=1,2&port=3']) {
    assert.throws(() => parsePorts(query(text), 2), { kind: 'invalid' });
  }
});

test('a terminal size may be split, and the latest is kept for a late listener', async () => {
  const input = new PassThrough();
  const aborts: Error[] = [];
  const call: any = { limits: LIMITS, signal: {}, fault() {}, abort: (reason: Error) => aborts.push(reason) };
  const onResize = followResizes(input, call);
  for (const part of ['{"Width":1,"Height":2}\n{"Wid', 'th":3,"Height":4}\n', '{"Width":-1}'])
    input.write(part);
  await until('the bad size to be refused', () => aborts.length === 1);
  const sizes: TerminalSize[] = [];
  onResize((size) => sizes.push(size));
  assert.deepEqual(sizes, [{ columns: 3, rows: 4 }]);
});

test('identical reviews are merged, and the least recently used verdict is dropped', async () => {
  const cache = new ReviewCache<string>({ ...LIMITS, cachedReviews: 2 });
  const reviewed: string[] = [];
  const ask = (key: string, keepMs = 60_000) =>
    cache.get(key, async () => (reviewed.push(key), { value: key, keepMs }));
  assert.deepEqual(await Promise.all([ask('a'), ask('a'), ask('b')]), ['a', 'a', 'b']);
  for (const key of 'acab') await ask(key);
  await ask('expiring', 0);
  await ask('expiring', 0);
  assert.deepEqual(reviewed, ['a', 'b', 'c', 'b', 'expiring', 'expiring']);
});

test('a failed review is not kept, and unanswered ones are bounded', async () => {
  const cache = new ReviewCache<boolean>({ ...LIMITS, pendingReviews: 1, reviewMs: 10 });
  await assert.rejects(
    cache.get('a', () => Promise.reject(new Error('away'))),
    { kind: 'unavailable' },
  );
  assert.equal(await cache.get('a', async () => ({ value: true, keepMs: 0 })), true);
  const unanswered = () => new Promise<never>(() => {});
  const overdue = cache.get('b', unanswered).catch((error) => error.kind);
  assert.equal(await until('the deadline', () => overdue), 'unavailable');
  await assert.rejects(cache.get('c', unanswered), { kind: 'too-many' });
});

const sample = { time: 5000, startTime: 1000, cpuSeconds: 1.5, cpuCores: 0.25, memoryBytes: 100 };
const usage = (...names: string[]): NodeUsage => ({
  node: { ...sample, memoryAvailableBytes: 900, diskCapacityBytes: 50, diskAvailableBytes: 20 },
  pods: [{ namespace: 'ns', name: 'p', uid: 'u', containers: names.map((name) => ({ ...sample, name })) }],
});

test("resource metrics have metrics-server's series, with label values escaped", () => {
  const labels = String.raw`{container="a\"\\\n",namespace="ns",pod="p"}`;
  assert.deepEqual(resourceMetrics(usage('a"\\\n')).split('\n'), [
    '# TYPE node_cpu_usage_seconds_total counter',
    'node_cpu_usage_seconds_total 1.5 5000',
    '# TYPE node_memory_working_set_bytes gauge',
    'node_memory_working_set_bytes 100 5000',
    '# TYPE container_cpu_usage_seconds_total counter',
    `container_cpu_usage_seconds_total${labels} 1.5 5000`,
    '# TYPE container_memory_working_set_bytes gauge',
    `container_memory_working_set_bytes${labels} 100 5000`,
    '# TYPE container_start_time_seconds gauge',
    `container_start_time_seconds${labels} 1 5000`,
    '',
  ]);
});

test('the summary adds containers up to their pod, and needs no sample', () => {
  const time = '1970-01-01T00:00:05.000Z';
  const { node, pods } = statsSummary('n', usage('a', 'b')) as any;
  assert.deepEqual(node.fs, { time, capacityBytes: 50, availableBytes: 20, usedBytes: 30 });
  assert.deepEqual(pods[0].cpu, { time, usageNanoCores: 5e8, usageCoreNanoSeconds: 3e9 });
  assert.equal(pods[0].memory.workingSetBytes, 200);
  assert.deepEqual(statsSummary('n', undefined), { node: { nodeName: 'n' }, pods: [] });
});

test.run();
