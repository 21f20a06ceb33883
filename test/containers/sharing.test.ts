import '../support/own-network.ts';
import { once } from 'node:events';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { ignoredMessage } from '../../src/kube/field-conditions.ts';
import { BUSYBOX, PRIVATE_REGISTRY, REGISTRY_LOGIN, startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { asOperator } from '../support/fleet-jobs.ts';
import { condition, hostContainer, isReady, path } from '../support/objects.ts';
import { lenderOn } from '../support/sharing.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('containers as guests');
const CAMERA = 'peripheral.motelet.dev/camera';
let fleet: ContainerFleet;
let box: Box;
let node: any;

/** Here the borrower is another namespace of the lender's own cluster. */
const borrow = (name: string, spec: object) => fleet.runPod(`far/${name}`, node.metadata.name, '', spec);
const kubectl = async (...args: string[]) => (await fleet.kubectl(['-n', 'far', ...args])).stdout;

test.before(async (context) => {
  const url = `mqtts://127.0.0.1:${await freePort()}`;
  fleet = await startContainerFleet(context, { gateway: [`--listen=${url}`] });
  box = await startBox(context);
  await box.shell(`mknod -m 666 ${box.directory}/video0 c 1 5`);
  const flags = [`--engine=${box.socket}`, `--discover=camera=${box.directory}/video*`];
  const spec = { services: [{ name: 'kubernetes' }] };
  await fleet.addBoxDevice(context, box, 'box', {
    allow: 'containers,host,host-path,peripherals',
    flags,
    spec,
  });
  await fleet.createNamespace('far');
  const { stdout: token } = await asOperator(fleet, 'token', 'create', '--peer', '-n', 'far', `--url=${url}`);
  (await lenderOn(fleet))(context, 'site', [
    `--join=${token}`,
    '--percent=100',
    '--allow=containers,peripherals',
  ]);
  const { status } = await fleet.when(
    'advertisements',
    'far/site',
    (offer) => offer.status.nodes.length === 1,
  );
  node = await fleet.when(
    'nodes',
    status.nodes[0].device,
    (each) => isReady(each) && each.status.allocatable[CAMERA] === '1' && each.status.images,
  );
});

test("the Node shows the lender's images, and a guest gets a peripheral and none of its Services", async () => {
  assert.ok(node.status.images.some(({ names }: any) => names[0] === BUSYBOX));
  const script =
    'head -c 3 $MOTELET_PERIPHERAL_FILES | wc -c; hostname; env | grep -c KUBERNETES; ls /var/run/secrets 2>/dev/null; true';
  await borrow('snap', { containers: [busybox(script, { resources: { limits: { [CAMERA]: '1' } } })] });
  await fleet.podPhase('far/snap', 'Succeeded');
  assert.is(await kubectl('logs', 'snap'), '3\nsnap\n0\n');
});

test('a service keeps its init container, probe, address, port and changing files', async (context) => {
  await fleet.create('configmaps', 'far/pages', { data: { 'index.html': 'first' } });
  const mounts = [
    { name: 'pages', mountPath: '/www' },
    { name: 'scratch', mountPath: '/scratch' },
  ];
  await borrow('web', {
    restartPolicy: 'Always',
    initContainers: [busybox('echo prepared > /scratch/note', { name: 'prepare', volumeMounts: mounts })],
    containers: [
      busybox(
        `cat /scratch/note; test "$IP" = "$(hostname -i)" && echo addressed; echo $HOST; httpd -p 8080 -h /www; ${IDLE}`,
        {
          env: [
            { name: 'IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
            { name: 'HOST', valueFrom: { fieldRef: { fieldPath: 'status.hostIP' } } },
          ],
          readinessProbe: { httpGet: { port: 8080, path: '/' }, periodSeconds: 1 },
          volumeMounts: mounts,
        },
      ),
    ],
    volumes: [
      { name: 'pages', configMap: { name: 'pages' } },
      { name: 'scratch', emptyDir: {} },
    ],
  });
  await fleet.when('pods', 'far/web', isReady);
  assert.is(await kubectl('logs', 'web'), `prepared\naddressed\n${box.address}\n`);
  const port = await freePort();
  await once(
    fleet.spawnKubectl(context, ['-n', 'far', 'port-forward', 'web', `${port}:8080`]).stdout,
    'data',
  );
  assert.is(await (await fetch(`http://127.0.0.1:${port}/`)).text(), 'first');
  await fleet.patch('configmaps', 'far/pages', { data: { 'more.html': 'second' } });
  await until(
    'the new file',
    async () => (await kubectl('exec', 'web', '--', 'cat', '/www/more.html')) === 'second',
  );
});

test("a guest's pull secret travels with it", async () => {
  await box.startRegistry(PRIVATE_REGISTRY);
  await box.publish(`${PRIVATE_REGISTRY}/secret:1`);
  const config = JSON.stringify({ auths: { [PRIVATE_REGISTRY]: REGISTRY_LOGIN } });
  await fleet.create('secrets', 'far/login', {
    type: 'kubernetes.io/dockerconfigjson',
    stringData: { '.dockerconfigjson': config },
  });
  await borrow('private', {
    imagePullSecrets: [{ name: 'login' }],
    containers: [busybox('true', { image: `${PRIVATE_REGISTRY}/secret:1` })],
  });
  await fleet.podPhase('far/private', 'Succeeded');
});

test("a guest's pod-level request counts at the lender, and what the lender does not enforce is named", async () => {
  await borrow('sized', {
    resources: { requests: { cpu: '150m' } },
    containers: [
      busybox(IDLE, {
        resources: { requests: { 'ephemeral-storage': '0' }, limits: { 'ephemeral-storage': '1Mi' } },
      }),
    ],
  });
  const { message } = condition(
    await fleet.when('pods', 'far/sized', isReady),
    'motelet.dev/LimitsNotEnforced',
  );
  assert.is(message.match(/ephemeral-storage is not enforced/g).length, 1);
  const { items } = await fleet.admin.get<any>('/api/v1/pods?fieldSelector=spec.nodeName=box');
  const guest = items.find(({ metadata }: any) => metadata.name.startsWith('sized-'));
  assert.equal(guest.spec.resources.requests, { cpu: '150m' });
  // As its gateway would for a field that only the lender's device lacks.
  const lack = { type: 'motelet.dev/FieldsIgnored', status: 'True', message: ignoredMessage(['hostTime']) };
  await fleet.admin.patch(
    path('pods', `${guest.metadata.namespace}/${guest.metadata.name}`, 'status'),
    'strategic',
    {
      status: { conditions: [lack] },
    },
  );
  await fleet.when('pods', 'far/sized', (pod) => condition(pod, lack.type).message.includes('hostTime'));
  await fleet.remove('pods', 'far/sized');
});

test('what the device would allow and the lender does not is refused', async () => {
  const volumes = [{ name: 'all', hostPath: { path: '/' } }];
  await borrow('nosy', {
    containers: [busybox('true', { volumeMounts: [{ name: 'all', mountPath: '/host' }] })],
    volumes,
  });
  await borrow('process', { containers: [hostContainer('true')] });
  await borrow('listener', {
    containers: [busybox('true', { ports: [{ containerPort: 80, hostPort: 8080 }] })],
  });
  for (const [name, word] of [
    ['nosy', 'host-path'],
    ['process', 'host'],
    ['listener', 'host-network'],
  ])
    await fleet.when('pods', `far/${name}`, ({ status }) => status.message.includes(`add "${word}"`));
});

test.run();
