import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { availableParallelism, totalmem } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { pathOf, type Resource } from '../../src/kube/paths.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, sharedDirectory, waitFor } from '../support/processes.ts';
import { startSecureFleet, type SecureFleet } from '../support/secure-fleet.ts';
import { lenderOn } from '../support/sharing.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite('lending between two clusters');
const ARCH = process.arch === 'x64' ? 'amd64' : process.arch;
const NODE = `north-${ARCH}`;
const starts = sharedDirectory();
let [lender, borrower] = [] as unknown as [Fleet, SecureFleet];
let shareNamed: Awaited<ReturnType<typeof lenderOn>>;
let share: ReturnType<typeof shareNamed>;
let link: Awaited<ReturnType<typeof startProxy>>;
let guests: string;

const all = async (fleet: Fleet, resource: Resource, namespace?: string): Promise<any[]> =>
  (await fleet.admin.get<any>(pathOf(resource, { namespace }))).items;
const namesOf = async (...what: Parameters<typeof all>) =>
  (await all(...what)).map(({ metadata }) => metadata.name);
const guestNamespaces = async () =>
  (await namesOf(lender, 'namespaces')).filter((name) => name.startsWith('guests-'));
const offerOf = (name: string, holds: (offer: any) => unknown) =>
  borrower.when('advertisements', name, holds);
const inPhase = (name: string, phase: string) => offerOf(name, ({ status }) => status.phase === phase);
const shareRecords = async () =>
  Object.values((await lender.get('configmaps', 'motelet-shares'))?.data ?? {}).map((each: any) =>
    JSON.parse(each),
  );
const startsOf = (name: string) => readdirSync(starts).filter((file) => file.startsWith(`${name}.`)).length;
const noted = (name: string, script: string) => `touch ${starts}/${name}.$$$$; ${script}`;
const asking = (cpu: string, script = 'sleep 1000') => ({
  containers: [hostContainer(script, { resources: { requests: { cpu } } })],
});

function template(app: string, spec: object) {
  return {
    metadata: { labels: { app } },
    spec: { runtimeClassName: 'motelet-default', terminationGracePeriodSeconds: 5, ...spec },
  };
}

async function lend(context: Context, name: string, ...flags: string[]) {
  const token = await borrower.createToken('--peer', `--label=site=${name}`);
  return shareNamed(context, name, [`--join=${token}`, '--allow=host,port-forward', ...flags]);
}

test.before(async (context) => {
  [lender, borrower] = await Promise.all([
    startFleet(context),
    startSecureFleet(context, { gateway: ['--max-offers=1', '--max-price=cpu=0.5'] }),
  ]);
  shareNamed = await lenderOn(lender);
  for (const name of ['one', 'two', 'private']) {
    const login = await lender.addDevice(name, { node: { labels: { lent: String(name !== 'private') } } });
    lender.startAgent(context, login, [
      '--allow=host,exec,port-forward',
      `--reserve=cpu=${availableParallelism() - 1}`,
    ]);
    await lender.nodeReady(name);
  }
  link = await startProxy(context, Number(new URL(borrower.urls.mqtts).port));
  share = await lend(
    context,
    'north',
    '--percent=80',
    '-l',
    'lent=true',
    `--url=mqtts://127.0.0.1:${link.port}`,
  );
  await borrower.nodeReady(NODE);
  [guests] = (await guestNamespaces()) as [string];
});

test('an accepted offer is a tainted Node with a share of what is free, and follows that', async () => {
  const { metadata, spec, status } = await borrower.get('nodes', NODE);
  assert.equal([metadata.labels['motelet.dev/advertisement'], metadata.labels.site], ['north', 'north']);
  assert.ok(spec.taints.some(({ key }: any) => key === 'motelet.dev/namespace'));
  await borrower.when(
    'nodes',
    NODE,
    (node) => node.status.allocatable.cpu === '1600m' && node.status.allocatable.pods === '25',
  );
  assert.equal(
    [await namesOf(borrower, 'nodes'), await namesOf(borrower, 'pods'), status.nodeInfo.architecture],
    [[NODE], [], ARCH],
  );
  assert.is((await inPhase('north', 'Accepted')).spec.offer.platforms[0].largestPod.cpu, '1000m');
  const consenting = (await all(lender, 'edgedevices')).filter((device) =>
    device.spec.pod.allowedNamespaces.includes(guests),
  );
  assert.equal(
    consenting.map((device) => device.metadata.name),
    ['one', 'two'],
  );

  await lender.kubectl(['cordon', 'two']);
  await lender.runPod('own', 'one', '', asking('500m'));
  await borrower.when('nodes', NODE, (node) => node.status.allocatable.cpu === '400m');
  await Promise.all([
    lender.kubectl(['uncordon', 'two']),
    lender.remove('pods', 'own', { gracePeriodSeconds: 0 }),
  ]);
  await borrower.when('nodes', NODE, (node) => node.status.allocatable.cpu === '1600m');
});

test("a Job runs across with its Secret and ConfigMap, and cannot have the lender's", async () => {
  await lender.create('secrets', `${guests}/login`, { stringData: { word: "the lender's" } });
  await borrower.create('secrets', 'login', { stringData: { word: "the borrower's $(HOME)" } });
  await borrower.create('configmaps', 'settings', { data: { colour: 'green' } });
  const container = hostContainer(`echo "$WORD" '$$(WORD)' $(cat $MOTELET_VOLUMES/settings/colour)`, {
    env: [{ name: 'WORD', valueFrom: { secretKeyRef: { name: 'login', key: 'word' } } }],
    volumeMounts: [{ name: 'settings', mountPath: '/settings' }],
  });
  const spec = {
    restartPolicy: 'Never',
    containers: [container],
    volumes: [{ name: 'settings', configMap: { name: 'settings' } }],
  };
  await borrower.admin.create('/apis/batch/v1/namespaces/default/jobs', {
    metadata: { name: 'hello' },
    spec: { backoffLimit: 0, template: template('hello', spec) },
  });
  assert.is((await borrower.kubectl(['wait', '--for=condition=Complete', 'job/hello'])).code, 0);
  assert.is((await borrower.kubectl(['logs', 'job/hello'])).stdout, "the borrower's $(HOME) $(WORD) green\n");
  const [guest] = await all(lender, 'pods', guests);
  assert.equal(
    [guest.spec.automountServiceAccountToken, JSON.stringify(guest).includes("borrower's")],
    [false, false],
  );
  await until('its Secrets to go', async () => (await namesOf(lender, 'secrets', guests)).join() === 'login');

  await borrower.runPod('failing', NODE, 'echo last words > /dev/termination-log; exit 7');
  assert.is(
    (await borrower.podPhase('failing', 'Failed')).status.containerStatuses[0].state.terminated.exitCode,
    7,
  );
  await borrower.runPod('root', NODE, 'id', { securityContext: { runAsUser: 0 } });
  await borrower.when('pods', 'root', ({ status }) => status.reason === 'NotAllowed');
  await borrower.kubectl(['delete', 'job/hello', 'pod/failing', 'pod/root']);
  await until('the guests to go', async () => (await all(lender, 'pods', guests)).length === 0);
});

test("a guest's confinement comes across, and it gets neither an account nor a host volume", async () => {
  const securityContext = { allowPrivilegeEscalation: false };
  const containers = [hostContainer('grep NoNewPrivs /proc/self/status', { securityContext })];
  await borrower.runPod('confined', NODE, '', { containers });
  await borrower.podPhase('confined', 'Succeeded');
  assert.is((await borrower.kubectl(['logs', 'confined'])).stdout, 'NoNewPrivs:\t1\n');
  await borrower.runPod('account', NODE, 'id', { securityContext: { supplementalGroups: [1] } });
  const refusal = process.getuid?.() === 0 ? 'the lender does not allow processes' : 'the agent is not root';
  await borrower.when('pods', 'account', ({ status }) => JSON.stringify(status).includes(refusal));
  await borrower.runPod('volume', NODE, '', {
    volumes: [{ name: 'data', hostPath: { path: sharedDirectory() } }],
    containers: [hostContainer('true', { volumeMounts: [{ name: 'data', mountPath: '/data' }] })],
  });
  await borrower.when('pods', 'volume', ({ status }) => status.message?.includes('add "host-path"'));
  await borrower.kubectl(['delete', 'pod', 'confined', 'account', 'volume']);
  await until('the guests to go', async () => (await all(lender, 'pods', guests)).length === 0);
});

test('a Deployment runs across, with logs, exec and port-forward', async (context) => {
  await borrower.admin.create('/apis/apps/v1/namespaces/default/deployments', {
    metadata: { name: 'web' },
    spec: {
      replicas: 2,
      selector: { matchLabels: { app: 'web' } },
      template: template('web', asking('600m', noted('web', 'echo serving; exec sleep 1000'))),
    },
  });
  assert.is((await borrower.kubectl(['rollout', 'status', 'deployment/web', '--timeout=30s'])).code, 0);
  assert.equal(
    new Set((await all(lender, 'pods', guests)).map(({ spec }) => spec.nodeName)),
    new Set(['one', 'two']),
  );
  await until(
    'its log',
    async () => (await borrower.kubectl(['logs', 'deployment/web'])).stdout === 'serving\n',
  );
  const input = Buffer.alloc(1 << 20, 'x');
  const { stdout, stderr, code } = await borrower.kubectl(
    ['exec', '-i', 'deployment/web', '--', 'sh', '-c', 'wc -c; echo oh >&2; exit 3'],
    { input },
  );
  assert.equal([stdout, stderr.split('\n')[0], code], ['1048576\n', 'oh', 3]);

  const remote = await freePort();
  const local = await freePort();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let count = 0;
    socket.on('data', (chunk) => (count += chunk.length)).on('end', () => socket.end(`got ${count}`));
  });
  context.defer(() => server.close());
  await once(server.listen(remote, '127.0.0.1'), 'listening');
  await once(
    borrower.spawnKubectl(context, ['port-forward', 'deployment/web', `${local}:${remote}`]).stdout,
    'data',
  );
  assert.is(await text(connect(local, '127.0.0.1').end(input)), 'got 1048576');
  assert.is((await borrower.get('nodes', NODE)).status.allocatable.cpu, '1600m');
});

test('a pod that fits no device, or that is past the quota, fails with the reason', async () => {
  const quota = await lender.get('resourcequotas', `${guests}/offer`);
  assert.is(quota.spec.hard['requests.cpu'], '1600m');
  // It uses up quota that the borrower's own admission takes for free.
  await lender.runPod(`${guests}/ballast`, 'private', '', {
    containers: [hostContainer('true', { resources: { requests: { cpu: '300m', memory: '0' } } })],
  });
  await borrower.runPod('greedy', NODE, '', asking('200m'));
  const { status } = await borrower.podPhase('greedy', 'Failed');
  assert.equal(
    [status.reason, /exceeded quota: offer.*limited: requests.cpu=1600m/.test(status.message)],
    ['QuotaExceeded', true],
  );
  await lender.remove('pods', `${guests}/ballast`, { gracePeriodSeconds: 0 });

  await borrower.runPod('huge', NODE, '', {
    containers: [
      hostContainer('true', { resources: { requests: { memory: `${Math.ceil(totalmem() * 1.2)}` } } }),
    ],
  });
  const failed = await borrower.podPhase('huge', 'Failed');
  assert.match((await borrower.kubectl(['get', 'pod', 'huge'])).stdout, 'NoDeviceFits');
  assert.match(failed.status.message, 'no single device of the lender has enough memory');
});

test('guests run on through a cut link and a restart of each side, and none runs twice', async () => {
  const go = join(starts, 'go');
  await borrower.patch('edgedevices', 'north', { spec: { connectivity: { offlineAfter: '200ms' } } });
  await borrower.runPod('patient', NODE, noted('patient', `${waitFor(go)}; echo done`));
  await borrower.podPhase('patient', 'Running');
  const before = (await all(lender, 'pods', guests)).map(({ metadata }) => metadata.uid);

  link.cut();
  await borrower.when('nodes', NODE, (node) => !isReady(node));
  writeFileSync(go, '');
  await until('it to end out of sight', async () =>
    (await all(lender, 'pods', guests)).some(({ status }) => status.phase === 'Succeeded'),
  );
  assert.is((await borrower.get('advertisements', 'north')).status.phase, 'Accepted');
  await Promise.all([share.kill(), lender.gateway.kill(), borrower.gateway.kill()]);
  link.restore();
  share.start();
  await Promise.all([lender.startGateway(), borrower.startGateway()]);
  await borrower.podPhase('patient', 'Succeeded');
  await until('its log', async () => (await borrower.kubectl(['logs', 'patient'])).stdout === 'done\n');
  assert.is((await borrower.kubectl(['rollout', 'status', 'deployment/web', '--timeout=30s'])).code, 0);
  assert.equal(
    [
      (await all(lender, 'pods', guests)).map(({ metadata }) => metadata.uid),
      startsOf('web'),
      startsOf('patient'),
    ],
    [before, 2, 1],
  );

  await borrower.runPod('unlucky', NODE, noted('unlucky', 'sleep 1000'));
  await until('it to start', () => startsOf('unlucky') === 1);
  await share.kill();
  const victim = (await namesOf(lender, 'pods', guests)).find((name) => name.startsWith('unlucky'));
  await lender.remove('pods', `${guests}/${victim}`, { gracePeriodSeconds: 0 });
  share.start();
  assert.equal(
    [(await borrower.podPhase('unlucky', 'Failed')).status.reason, startsOf('unlucky')],
    ['Interrupted', 1],
  );
});

test("an eviction by the lender is no success, and a cordoned device's guests take nothing from the rest", async () => {
  await borrower.runPod('polite', NODE, noted('polite', 'trap "exit 0" TERM; sleep 1000 & wait'));
  await borrower.podPhase('polite', 'Running');
  const guest = (await namesOf(lender, 'pods', guests)).find((name) => name.startsWith('polite'));
  await lender.remove('pods', `${guests}/${guest}`);
  assert.is((await borrower.podPhase('polite', 'Failed')).status.reason, 'Interrupted');
  await lender.kubectl(['cordon', 'two']);
  await borrower.when('nodes', NODE, ({ status }) => status.allocatable.cpu === '1400m');
  await lender.kubectl(['uncordon', 'two']);
});

test('a token of the wrong kind is refused and not spent', async (context) => {
  const forDevice = await borrower.createToken();
  const forPeer = await borrower.createToken('--peer');
  const mistaken = shareNamed(context, 'mistaken', [`--join=${forDevice}`, '--percent=1']);
  const agent = borrower.agentNamed(context, 'mistaken');
  agent.start([`--join=${forPeer}`]);
  await Promise.all([mistaken.child.exited, agent.child.exited]);
  assert.match(mistaken.logText(), 'that token is for a device');
  assert.match(agent.logText(), 'not for a device');
  assert.equal([(await borrower.tokenStatus(forDevice))?.used ?? 0, (await shareRecords()).length], [0, 1]);
});

test('further offers wait for room or a lower price, the lender hears why, and revoking cleans up', async (context) => {
  const greedy = await lend(context, 'greedy', '--percent=21');
  assert.is((await greedy.child.exited).code, 1);
  assert.match(greedy.logText(), '--percent can be at most 20');

  const south = await lend(context, 'south', '--percent=10', '--price=cpu=0.6', '--interval=1s');
  assert.is(condition(await inPhase('south', 'Refused'), 'Accepted').reason, 'TooExpensive');
  await until('the lender to hear', async () =>
    (await shareRecords()).some(({ message }) => message === 'its price for cpu is 0.6, and the cap is 0.5'),
  );
  await south.stop();
  south.start(['--price=cpu=0.4']);
  await inPhase('south', 'Pending');
  await borrower.outputOf('offer', 'accept', 'south');
  await borrower.nodeReady(`south-${ARCH}`);
  await until('its namespace', async () => (await guestNamespaces()).length === 2);

  await borrower.outputOf('device', 'revoke', 'south');
  assert.is((await south.child.exited).code, 0);
  assert.match(south.logText(), 'The borrower has revoked this peer');
  await Promise.all([borrower.gone('nodes', `south-${ARCH}`), borrower.gone('advertisements', 'south')]);
  assert.equal([await guestNamespaces(), (await shareRecords()).length], [[guests], 1]);
  await borrower.remove('edgedevices', 'south');
});

test('an offer that is not renewed expires on both sides, and is taken up again', async (context) => {
  const way = await startProxy(context, Number(new URL(borrower.urls.mqtts).port));
  const east = await lend(
    context,
    'east',
    '--percent=20',
    '--interval=1s',
    `--url=mqtts://127.0.0.1:${way.port}`,
  );
  await inPhase('east', 'Pending');
  await borrower.patch('edgedevices', 'east', { spec: { connectivity: { offlineAfter: '200ms' } } });
  await borrower.outputOf('offer', 'accept', 'east');
  await borrower.nodeReady(`east-${ARCH}`);
  await borrower.runPod('stranded', `east-${ARCH}`, 'exec sleep 1000');
  await borrower.podPhase('stranded', 'Running');
  way.cut();
  await inPhase('east', 'Expired');
  await Promise.all([borrower.gone('nodes', `east-${ARCH}`), borrower.gone('pods', 'stranded')]);
  await until('the lender to clean up', async () => (await guestNamespaces()).length === 1, {
    timeoutMs: 40_000,
  });
  way.restore();
  await borrower.when('nodes', `east-${ARCH}`, isReady, 40_000);
  await east.stop();
  east.start(['--percent=0']);
  await borrower.gone('edgedevices', 'east');
  await east.child.exited;
});

test('withdrawal drains, and leaves nothing on either side', async () => {
  await share.stop();
  await borrower.kubectl(['create', 'pdb', 'web', '--selector=app=web', '--min-available=2']);
  share.start(['--percent=0', '--allow=containers']);
  await borrower.when('nodes', NODE, ({ spec }) =>
    spec.taints.some(({ key }: any) => key === 'motelet.dev/withdrawn'),
  );
  await until(
    'a guest that its budget keeps',
    async () => (await borrower.kubectl(['exec', 'deployment/web', '--', 'true'])).code === 0,
  );
  await borrower.kubectl(['delete', 'pdb', 'web']);
  assert.is((await share.child.exited).code, 0);
  assert.match(share.logText(), 'The offer is withdrawn. Its guests and their namespace are gone.');
  for (const resource of ['nodes', 'edgedevices', 'advertisements', 'runtimeclasses'] as const)
    await until(`no ${resource}`, async () => (await all(borrower, resource)).length === 0);
  assert.equal(
    (await all(borrower, 'pods')).filter(({ spec }) => spec.nodeName),
    [],
  );
  assert.equal(
    [
      await guestNamespaces(),
      await lender.get('configmaps', 'motelet-shares'),
      readdirSync(share.stateDirectory),
    ],
    [[], undefined, []],
  );
  assert.equal(
    (await all(lender, 'edgedevices')).flatMap(({ spec }) => spec.pod.allowedNamespaces),
    [],
  );
  const running = readdirSync(starts)
    .filter((file) => file.startsWith('web.'))
    .map((file) => Number(file.slice(4)));
  assert.equal(running.filter(isAlive), []);
});

test.run();
