import '../support/own-network.ts';
import { example } from '../support/manual.ts';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { motelet as wire } from '#wire';
import { packageFile } from '../../src/package/package-file.ts';
import { startBox } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { CLUSTER_ADDRESS } from '../support/own-network.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite("the cluster's Services");
const PORTS = { page: 8000, echo: 8001 };
const LISTED = [
  ...parse(example('containers', 'services:', { ingest: 'web', db: 'web', shared: 'other' })).spec.services,
  ...['echo', 'alias', 'on-device'].map((name) => ({ name })),
];
const echoing = new Set<Socket>();
let resets = 0;
let fleet: ContainerFleet;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

async function addService(key: string, targetPort: number, endpoint: object = {}) {
  await fleet.create('services', key, { spec: { ports: [{ name: 'main', port: 80, targetPort }] } });
  await fleet.create('endpointslices', key, {
    metadata: { labels: { 'kubernetes.io/service-name': key.split('/').at(-1) } },
    addressType: 'IPv4',
    ports: [{ name: 'main', port: targetPort }],
    endpoints: [{ addresses: [CLUSTER_ADDRESS], ...endpoint }],
  });
}

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  const servers = [
    createHttpServer((_, response) => response.end('page\n')).listen(PORTS.page, CLUSTER_ADDRESS),
    createServer({ allowHalfOpen: true }, (socket) => {
      echoing.add(socket.on('error', () => resets++).on('close', () => echoing.delete(socket)));
      socket.pipe(socket);
    }).listen(PORTS.echo, CLUSTER_ADDRESS),
  ];
  context.defer(() => servers.forEach((server) => server.close()));
  await fleet.createNamespace('other');
  for (const key of ['web', 'unlisted', 'other/web']) await addService(key, PORTS.page);
  await addService('echo', PORTS.echo);
  await addService('on-device', PORTS.page, { nodeName: 'box' });
  await fleet.create('services', 'alias', {
    spec: { type: 'ExternalName', externalName: 'cluster.example', ports: [{ port: 80 }] },
  });
  const spec = { services: LISTED, pod: { allowedNamespaces: ['other'] } };
  agent = await fleet.addBoxDevice(context, await startBox(context), 'box', {
    allow: 'containers,host,host-network,upgrade',
    spec,
  });
  await fleet.runContainer('client', 'box', IDLE);
  await fleet.when('pods', 'client', isReady);
});

const get = (host: string) => `busybox wget -qO- ${host} 2>/dev/null || echo refused`;
const list = (services: object[]) => fleet.patch('edgedevices', 'box', { spec: { services } });

test('a container fetches a page from a listed Service by each usual name, and is refused an unlisted one', async () => {
  const names = [
    'web',
    'web.default',
    'web.default.svc',
    'web.default.svc.cluster.local',
    '$WEB_SERVICE_HOST:$WEB_SERVICE_PORT',
  ];
  const { clusterIP } = (await fleet.get('services', 'unlisted')).spec;
  const others = [
    'unlisted',
    'unlisted.default.svc.cluster.local',
    clusterIP,
    `${CLUSTER_ADDRESS}:${PORTS.page}`,
    'web:81',
  ];
  // Nothing but the box's own files is asked about a name.
  const dns = { dnsPolicy: 'None', dnsConfig: { nameservers: ['127.0.0.1'] } };
  await fleet.runContainer('fetcher', 'box', [...names, ...others].map(get).join('\n'), dns);
  assert.is(
    await fleet.outputOf('fetcher'),
    'page\n'.repeat(names.length) + 'refused\n'.repeat(others.length),
  );
});

test("so does a process, and a container in the host's network", async () => {
  await fleet.runPod('process', 'box', '', {
    containers: [hostContainer('bash -c "exec 3<>/dev/tcp/echo/80; echo hi >&3; head -1 <&3"')],
  });
  await fleet.runPod('host-network', 'box', '', { hostNetwork: true, containers: [busybox(get('web'))] });
  assert.equal([await fleet.outputOf('process'), await fleet.outputOf('host-network')], ['hi\n', 'page\n']);
});

test("a pod can serve on a listed Service's own port", async () => {
  const script = `echo own >/tmp/index.html; httpd -p 80 -h /tmp; ${get('localhost')}; ${get('web')}`;
  await fleet.runContainer('server', 'box', script);
  await fleet.runContainer('host-server', 'box', script, { hostNetwork: true });
  for (const pod of ['server', 'host-server']) assert.is(await fleet.outputOf(pod), 'own\npage\n');
});

test('a connection carries every byte, and each direction ends alone', async () => {
  const input = randomBytes(8 * 2 ** 20);
  const { bytes } = await fleet.kubectl(['exec', '-i', 'client', '--', 'nc', 'echo', '80'], { input });
  assert.is(bytes.length, input.length);
  assert.ok(bytes.equals(input));
  await until('the connection to close', () => echoing.size === 0);
});

test("another namespace's Service needs that namespace's consent", async () => {
  const hosts = 'grep -c web.other /etc/hosts';
  await fleet.shows('client', hosts, '0\n');
  await fleet.kubectl(['annotate', 'namespace', 'other', 'motelet.dev/device-namespaces=default']);
  await fleet.shows('client', get('web.other'), 'page\n');
  await fleet.kubectl(['annotate', 'namespace', 'other', 'motelet.dev/device-namespaces-']);
  await fleet.shows('client', hosts, '0\n');
});

test('a running pod gains and loses Services with the list, open connections included', async (context) => {
  context.defer(() => list(LISTED));
  fleet.spawnKubectl(context, ['exec', '-i', 'client', '--', 'nc', 'echo', '80']);
  await until('a connection', () => echoing.size === 1);
  await list([{ name: 'unlisted' }]);
  await until('the connection to end', () => echoing.size === 0);
  await fleet.shows('client', `${get('unlisted')}; grep -c web /etc/hosts`, 'page\n0\n');
});

test('both ends see a reset when the Service leaves the list or the link drops, never a clean end', async (context) => {
  context.defer(() => list(LISTED));
  const reader = hostContainer('bash -c "exec 3<>/dev/tcp/echo/80; echo hi >&3; cat <&3 2>&1; true"');
  const cuts = { dropped: () => agent.link.reset(), unlisted: () => list([{ name: 'web' }]) };
  await fleet.shows('client', get('web'), 'page\n');
  for (const [name, cut] of Object.entries(cuts)) {
    resets = 0;
    await fleet.runPod(name, 'box', '', { containers: [reader] });
    await until('its echo', async () => (await fleet.kubectl(['logs', name])).stdout === 'hi\n');
    await cut();
    await until('the connection to end', () => echoing.size === 0);
    assert.equal([await fleet.outputOf(name), resets], ['hi\ncat: -: Connection reset by peer\n', 1], name);
  }
});

test('Services are back after a lost link and after a restart of the agent', async () => {
  agent.link.reset();
  await fleet.shows('client', get('web'), 'page\n');
  await agent.kill();
  agent.start();
  await fleet.shows('client', get('web'), 'page\n');
});

async function fullDevice(context: Context, name: string, spec: object) {
  const device = new WireDevice(context, await fleet.addDevice(name, spec));
  device.status.agent = { capabilities: ['pods', 'containers', 'credit'], allow: ['containers'] };
  const reply = (sid: number, reports: Uint8Array[]) =>
    device.send({
      kind: Msg.POD_REPORTS,
      sid,
      complete: true,
      payload: wire.PodReportsMsg.encode({ reports }).finish(),
    });
  device.onCommand = ({ kind, sid }) => kind === Cmd.POD_LIST && reply(sid, []);
  await device.connect();
  await fleet.nodeReady(name);
  return { device, reply };
}

test('and after an upgrade of the agent, in the same process', async () => {
  const bundle = join(scratchDirectory(), 'next.mjs');
  writeFileSync(
    bundle,
    `${readFileSync(packageFile('dist/motelet-agent.mjs'), 'utf8')}\n// The next release.`,
  );
  const { code, stdout } = await asOperator(
    fleet,
    'upgrade',
    '-l',
    'kubernetes.io/hostname=box',
    `--bundle=${bundle}`,
  );
  assert.is(code, 0, stdout);
  await fleet.shows('client', get('web'), 'page\n');
});

test('whatever a device asks for, the gateway dials only ready endpoints of what it lists', async (context) => {
  await addService('unready', PORTS.page, { conditions: { ready: false } });
  const { device } = await fullDevice(context, 'asker', {
    services: [...LISTED, { name: 'unready' }, { name: 'absent' }],
  });
  let ticket = 0;
  async function refusalOf(key: string, port = 80) {
    device.send({
      kind: Msg.SERVICE_DIAL,
      complete: true,
      payload: wire.ServiceDialMsg.encode({ ticket: ++ticket, key, port }).finish(),
    });
    const answers = () => device.commands.filter(({ kind }) => kind === Cmd.SERVICE_CONNECT);
    return wire.ServiceConnectCmd.decode((await until('an answer', () => answers()[ticket - 1])).payload)
      .refusal;
  }
  assert.is(await refusalOf('default/web'), '');
  assert.match(await refusalOf('default/unlisted'), 'does not list');
  assert.match(await refusalOf(CLUSTER_ADDRESS, PORTS.page), 'does not list');
  assert.match(await refusalOf('default/web', PORTS.page), 'has no TCP port');
  assert.match(await refusalOf('default/alias'), 'ExternalName');
  assert.match(await refusalOf('default/absent'), 'does not exist');
  assert.match(await refusalOf('other/web'), 'allowedNamespaces');
  for (const key of ['default/unready', 'default/on-device'])
    assert.match(await refusalOf(key), 'no ready endpoint');
});

test("a device is believed about a pod's address only within its own range", async (context) => {
  const { device, reply } = await fullDevice(context, 'liar', { pod: { ipv4CIDR: '10.70.0.0/24' } });
  const claims = { outside: [CLUSTER_ADDRESS, 'fd00::9'], inside: ['10.71.0.5', '10.70.0.5'] };
  device.onCommand = ({ kind, sid, payload }) => {
    if (kind !== Cmd.POD_PUT) return;
    const { uid, name } = wire.PodSpec.decode(wire.PodPutCmd.decode(payload).spec);
    const containers = [{ name: 'main', runningSince: 1, ready: true }];
    reply(sid, [
      wire.PodReport.encode({
        uid,
        permitted: true,
        containers,
        addresses: claims[name as 'inside'],
      }).finish(),
    ]);
  };
  for (const name of Object.keys(claims)) await fleet.runContainer(name, 'liar', '');
  assert.is((await fleet.podPhase('outside', 'Running')).status.podIPs, undefined);
  assert.equal((await fleet.podPhase('inside', 'Running')).status.podIPs, [{ ip: '10.70.0.5' }]);
});

test.run();
