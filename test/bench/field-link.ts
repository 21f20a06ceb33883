// One device over TLS at 50 kbit/s with a 1.5 s round trip: a large pod, and then all other work while it is full of pods.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { packageFile } from '../../src/package/package-file.ts';
import { VERSION } from '../../src/package/version.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { scraperFor } from '../support/idle-link.ts';
import { FIELD_LINK } from '../support/modelled-link.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { startSecureFleet, type JoinedAgent, type SecureFleet } from '../support/secure-fleet.ts';
import { startSlowLink } from '../support/slow-link.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { median, report, timed } from './report.ts';

const NAME = 'far';
const PODS = 110;
/** The most that a ConfigMap holds. */
const CONFIG_BYTES = 2 ** 20 - 'file'.length;
const FILE_BYTES = 100_000;
/** For TCP/IP, and as much again for an acknowledgement of every segment. */
const SEGMENT_BYTES = 2 * 52;
const LONG = { timeoutMs: 900_000 };

type Work = Record<string, () => Promise<unknown>>;

const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

function expect(isSo: unknown, what: string) {
  if (!isSo) throw new Error(what);
}

async function kubectl(fleet: SecureFleet, args: string[], input?: Buffer) {
  const result = await fleet.kubectl(args, { input });
  expect(result.code === 0, `kubectl ${args.join(' ')}: ${result.stderr}`);
  return result;
}

const answers = (fleet: SecureFleet, pod: string) =>
  until('an exec', () => kubectl(fleet, ['exec', pod, '--', 'true']), LONG);

/** Runs an exec every few seconds until the work has ended, and gives how long each took. */
async function execsDuring(fleet: SecureFleet, work: () => Promise<unknown>) {
  let isDone = false;
  const samples: number[] = [];
  const asking = async () => {
    for (; !isDone; await sleep(2000))
      samples.push(await timed(() => kubectl(fleet, ['exec', NAME, '--', 'true'])));
  };
  await Promise.all([work().finally(() => (isDone = true)), asking()]);
  return samples;
}

function reportExecs(samples: number[]) {
  report(`an exec meanwhile, median of ${samples.length}`, median(samples) / 1000, 's');
  report('the slowest of them', Math.max(...samples) / 1000, 's', { under: 10 });
}

async function runEach(work: Work) {
  for (const [name, run] of Object.entries(work)) report(name, (await timed(run)) / 1000, 's');
}

async function largePod(fleet: SecureFleet, count: { bytes: number; segments: number }) {
  const content = randomBytes(CONFIG_BYTES);
  await fleet.create('configmaps', 'large', { binaryData: { file: content.toString('base64') } });
  const before = { ...count };
  const script = 'while :; do sha256sum < $MOTELET_VOLUMES/config/file; sleep 5; done';
  const samples = await execsDuring(fleet, () =>
    runEach({
      async 'a pod with 1 MiB of ConfigMap runs after'() {
        await fleet.runPod('large', NAME, '', {
          containers: [hostContainer(script, { volumeMounts: [{ name: 'config', mountPath: '/config' }] })],
          volumes: [{ name: 'config', configMap: { name: 'large' } }],
        });
        await fleet.podPhase('large', 'Running', LONG.timeoutMs);
      },
    }),
  );
  const bytes = count.bytes - before.bytes;
  const withHeaders = bytes + SEGMENT_BYTES * (count.segments - before.segments);
  report('bytes on the link, both ways and with the execs, to its size', bytes / CONFIG_BYTES, '×', {
    under: 1.2,
  });
  report('with TCP/IP headers and an ACK for every segment', withHeaders / CONFIG_BYTES, '×', { under: 1.2 });
  reportExecs(samples);
  const shows = (wanted: Buffer) =>
    until(
      'its sum',
      async () => (await kubectl(fleet, ['logs', 'large', '--tail=1'])).stdout.startsWith(sha256(wanted)),
      LONG,
    );
  await shows(content);
  return async function edit() {
    randomBytes(1000).copy(content, 500_000);
    await fleet.patch('configmaps', 'large', { binaryData: { file: content.toString('base64') } });
    await shows(content);
  };
}

async function fill(fleet: SecureFleet) {
  const names = Array.from({ length: PODS - 1 }, (_, index) => `pod-${index}`);
  for (const name of names)
    await fleet.runPod(name, NAME, 'seq 5000; exec sleep 100000', { restartPolicy: 'Always' });
  for (const name of names) await fleet.when('pods', name, isReady, LONG.timeoutMs);
}

function streams(context: Context, fleet: SecureFleet): Work {
  const file = randomBytes(FILE_BYTES);
  const here = join(fleet.directory, 'here');
  const there = `${NAME}:${join(fleet.directory, 'there')}`;
  return {
    logs: async () =>
      expect((await kubectl(fleet, ['logs', 'pod-1'])).stdout.endsWith('\n5000\n'), 'a log is cut'),
    'kubectl cp of 100 kB in': () => (writeFileSync(here, file), kubectl(fleet, ['cp', here, there])),
    async 'kubectl cp of 100 kB out'() {
      await kubectl(fleet, ['cp', there, `${here}.back`]);
      expect(readFileSync(`${here}.back`).equals(file), 'the copy differs');
    },
    async 'port-forward, with 100 kB each way'() {
      const server = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)).listen(
        0,
        '127.0.0.1',
      );
      await once(server, 'listening');
      context.defer(() => server.close());
      const { port } = server.address() as AddressInfo;
      const forwarder = fleet.spawnKubectl(context, [
        'port-forward',
        '--address=127.0.0.1',
        NAME,
        `:${port}`,
      ]);
      const local = Number(/127.0.0.1:(\d+)/.exec(String(await once(forwarder.stdout, 'data')))![1]);
      const socket = connect({ host: '127.0.0.1', port: local, allowHalfOpen: true });
      expect((await buffer(socket.end(file))).equals(file), 'the echo differs');
    },
  };
}

function roleSpec(fleet: SecureFleet): Work {
  return {
    async "the pods' usage"() {
      const scrape = await scraperFor(fleet);
      await until(
        'usage',
        async () => (await scrape(`/metrics/nodes/${NAME}/resource`)).includes('pod="pod-100"'),
        LONG,
      );
    },
    async 'a health check'() {
      await fleet.patch('edgedevices', NAME, {
        spec: { health: { checks: [{ name: 'fine', command: ['true'] }] } },
      });
      await fleet.when(
        'nodes',
        NAME,
        (node) => condition(node, 'health.motelet.dev/fine')?.status === 'True',
      );
    },
    async 'a peripheral, and an operation on it'() {
      const params = { name: 'level' };
      await peripheralsOf(fleet).add('pump', NAME, {
        connector: { method: 'simulated' },
        operations: [{ name: 'read', params }],
      });
      await peripheralsOf(fleet).inState('pump', 'Connected');
      await fleet.outputOf('peripheral', 'run', 'pump', 'read');
    },
    async 'a pod is deleted'() {
      await fleet.remove('pods', 'pod-0');
      await fleet.gone('pods', 'pod-0');
    },
    'a fleet job in its place': async () =>
      expect(
        (await asOperator(fleet, 'run', '-l', 'site=far', '--', 'echo', 'done')).stdout.includes('done'),
        'no output',
      ),
    async 'a pod in its place'() {
      await fleet.runPod('pod-0', NAME, 'exec sleep 100000', { restartPolicy: 'Always' });
      await fleet.when('pods', 'pod-0', isReady, LONG.timeoutMs);
    },
  };
}

/** In each the link ends, so no exec can answer throughout. */
function restarts(fleet: SecureFleet, agent: JoinedAgent): Work {
  return {
    async 'the gateway is killed, and an exec in a pod answers again'() {
      await fleet.gateway.kill();
      await fleet.startGateway();
      await answers(fleet, 'pod-100');
    },
    async 'the agent is killed, and an exec in a pod answers again'() {
      await agent.kill();
      agent.start();
      await answers(fleet, 'pod-100');
    },
    async 'the agent is upgraded'() {
      const bundle = join(fleet.directory, 'next.mjs');
      const ours = readFileSync(packageFile('dist/motelet-agent.mjs'), 'utf8');
      writeFileSync(bundle, ours.replaceAll(`"${VERSION}"`, '"9.0.0"'));
      await fleet.outputOf('upgrade', '-l', 'site=far', `--bundle=${bundle}`);
      await answers(fleet, 'pod-100');
    },
  };
}

export async function fieldLink(context: Context) {
  const fleet = await startSecureFleet(context);
  const count = { bytes: 0, segments: 0 };
  const port = await startSlowLink(context, Number(new URL(fleet.urls.mqtts).port), FIELD_LINK, count);
  const agent = fleet.agentNamed(context, NAME, {
    allow: ['--allow=host,exec,port-forward,peripherals,upgrade'],
  });
  const token = await fleet.createToken(`--url=mqtts://127.0.0.1:${port}`);
  await runEach({
    'joining takes': () => (agent.start([`--join=${token}`, `--name=${NAME}`]), answers(fleet, NAME)),
  });
  await fleet.patch('edgedevices', NAME, {
    spec: { pod: { allocatable: PODS }, node: { labels: { site: 'far' } } },
  });
  const edit = await largePod(fleet, count);
  const work = {
    [`${PODS - 1} more pods fill the device after`]: () => fill(fleet),
    'an edit of the ConfigMap reaches its pod': edit,
    ...streams(context, fleet),
    ...roleSpec(fleet),
  };
  reportExecs(await execsDuring(fleet, () => runEach(work)));
  report('connections lost so far', agent.logged().filter(({ msg }) => msg === 'connected').length - 1, '', {
    under: 1,
  });
  await runEach(restarts(fleet, agent));
  const { items } = await fleet.admin.get<any>('/api/v1/namespaces/default/pods');
  const undisturbed = items.filter(
    (pod: any) => isReady(pod) && pod.status.containerStatuses[0].restartCount === 0,
  );
  report('pods that are Ready and never restarted, with the host pod', undisturbed.length, '', {
    atLeast: PODS + 1,
  });
}
