import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { EngineStatus } from '../../devices/agent/container-runtime/engine-status.ts';
import { EngineClient } from '../../devices/agent/engine/client.ts';
import { Containers } from '../../devices/agent/engine/containers.ts';
import { engineReport } from '../../src/dialects/motelet/engine-report.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('what an engine says of its limits');
const ABLE = { MemoryLimit: true, CpuCfsQuota: true };

/** An engine that gives these answers, by path. It is Podman if it has Podman's own info. */
async function engineWith({ defer }: Context, answers: Record<string, object>) {
  const socket = join(scratchDirectory(), 'engine.sock');
  const server = createServer((request, response) => {
    if (answers['/libpod/info']) response.setHeader('libpod-api-version', '4.3.1');
    response.end(JSON.stringify(answers[request.url!.replace(/^\/v[\d.]+|\?.*/g, '')] ?? []));
  });
  await once(server.listen(socket), 'listening');
  defer(() => server.close());
  const client = new EngineClient([socket]);
  const engine = new EngineStatus(client);
  await engine.check({ withImages: false });
  assert.ok(engine.isUp);
  return { client, engine, lacks: () => engineReport(engine.status).lacks };
}

const podman = (host: object) => ({
  '/info': { MemoryLimit: false, CpuCfsQuota: false },
  '/libpod/info': { host },
});
const ROOTLESS = { cgroupVersion: 'v2', cgroupControllers: ['memory', 'pids'], security: { rootless: true } };
const ENGINES: [what: string, answers: Record<string, object>, memory?: string, cpu?: string][] = [
  ['Docker with both controllers', { '/info': ABLE }],
  ['Docker with no memory controller', { '/info': { ...ABLE, MemoryLimit: false } }, 'no controller'],
  ['Docker with no CFS quota', { '/info': { ...ABLE, CpuCfsQuota: false } }, undefined, 'no controller'],
  [
    'rootless Docker without cgroups',
    { '/info': { MemoryLimit: false, CpuCfsQuota: false, SecurityOptions: ['name=rootless'] } },
    'rootless',
    'rootless',
  ],
  ['Podman on cgroup v2', podman({ cgroupVersion: 'v2', cgroupControllers: ['cpu', 'memory'] })],
  [
    'the same with no memory controller',
    podman({ cgroupVersion: 'v2', cgroupControllers: ['cpu'] }),
    'no controller',
  ],
  ['rootless Podman that was given only memory', podman(ROOTLESS), undefined, 'rootless'],
];

for (const [what, answers, memory, cpu] of ENGINES)
  test(what, async (context) => assert.equal((await engineWith(context, answers)).lacks(), { memory, cpu }));

test("Docker's warnings about a new container are passed on, and only a discarded limit counts as one", async (context) => {
  const Warnings = ['Your kernel does not support swap limit capabilities or the cgroup is not mounted.'];
  const { client, engine, lacks } = await engineWith(context, {
    '/info': ABLE,
    '/containers/create': { Id: 'id', Warnings },
  });
  const create = () =>
    new Containers(client, 'owner').create('uid', 'main', {}, (each) => engine.limits.heed(each));
  assert.is(await create(), 'id');
  assert.equal(lacks(), { memory: undefined, cpu: undefined });
  Warnings.push(
    'Your kernel does not support memory limit capabilities or the cgroup is not mounted.',
    'Your kernel does not support CPU cfs period or the cgroup is not mounted.',
  );
  await create();
  assert.equal(lacks(), { memory: 'no controller', cpu: 'no controller' });
});

test('a limit is left out only where the kernel has no controller for it', async (context) => {
  const limits = { memoryLimitBytes: 7, cpuLimitMillis: 8 };
  const bare = await engineWith(context, podman({ cgroupVersion: 'v2', cgroupControllers: ['cpu'] }));
  assert.equal(bare.engine.limits.enforceable(limits), { ...limits, memoryLimitBytes: 0 });
  assert.equal((await engineWith(context, podman(ROOTLESS))).engine.limits.enforceable(limits), limits);
});

test.run();
