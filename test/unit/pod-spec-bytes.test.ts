import * as assert from 'uvu/assert';
import { resolvePod } from '../../src/controllers/pods/full/resolve-pod.ts';
import { shortHash } from '../../src/protocol/pod-hashes.ts';
import { suite } from '../support/suite.ts';
import { podSpecBytes } from '../../src/dialects/motelet/pods/pod-spec.ts';

// Devices store these bytes and report their hash. If one changes, a new gateway sends every such pod again.
const test = suite("the bytes of a pod's spec");

const base64 = (text: string) => Buffer.from(text).toString('base64');
const auths = { 'registry.example': { auth: base64('me:secret') }, '*.example': { identitytoken: 'token' } };
const OBJECTS: Record<string, object> = {
  'ConfigMap/settings': { data: { b: '2', a: '1' }, binaryData: { c: base64('\0\x01') } },
  'Secret/keys': { data: { key: base64('value') } },
  'Secret/pull': { data: { '.dockerconfigjson': base64(JSON.stringify({ auths })) } },
  'PersistentVolumeClaim/data': {
    metadata: { uid: 'claim' },
    spec: { volumeName: 'disk' },
    status: { phase: 'Bound' },
  },
  'PersistentVolume/disk': {
    metadata: { name: 'disk' },
    spec: { local: { path: '/mnt/disk' }, claimRef: { uid: 'claim' } },
  },
};
const SERVICES = [{ key: 'shop/db', names: ['db.shop', 'db'], address: '127.64.0.1', ports: [5432, 80] }];

const VOLUMES = [
  { name: 'scratch', emptyDir: {} },
  { name: 'memory', emptyDir: { medium: 'Memory', sizeLimit: '8Gi' } },
  { name: 'settings', configMap: { name: 'settings', defaultMode: 0o600 } },
  { name: 'keys', secret: { secretName: 'keys', items: [{ key: 'key', path: 'a/key', mode: 0o400 }] } },
  { name: 'missing', configMap: { name: 'missing' } },
  { name: 'host', hostPath: { path: '/var/log', type: 'Directory' } },
  { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
  { name: 'read', persistentVolumeClaim: { claimName: 'data', readOnly: true } },
  { name: 'unbound', persistentVolumeClaim: { claimName: 'unbound' } },
  {
    name: 'projected',
    projected: {
      sources: [
        { serviceAccountToken: { path: 'token' } },
        { downwardAPI: { items: [{ path: 'labels', fieldRef: { fieldPath: 'metadata.labels' } }] } },
      ],
    },
  },
];
const MOUNTS = [
  ...VOLUMES.map(({ name }) => ({ name, mountPath: `/${name}` })),
  { name: 'host', mountPath: '/in', mountPropagation: 'HostToContainer', subPath: 'x', readOnly: true },
  { name: 'host', mountPath: '/both', mountPropagation: 'Bidirectional', subPathExpr: '$(WHO)' },
  { name: 'host', mountPath: '/none', mountPropagation: 'None' },
];

const busyContainer = (image: string) => ({
  name: 'main',
  image,
  imagePullPolicy: 'Always',
  command: ['serve', '$(WHO)'],
  args: ['--fast'],
  workingDir: '/srv',
  stdin: true,
  stdinOnce: true,
  tty: true,
  envFrom: [{ prefix: 'S_', configMapRef: { name: 'settings' } }],
  env: [
    { name: 'WHO', value: 'me' },
    { name: 'KEY', valueFrom: { secretKeyRef: { name: 'keys', key: 'key' } } },
  ],
  ports: [{ name: 'web', containerPort: 80, hostPort: 8080, protocol: 'TCP', hostIP: '10.0.0.1' }],
  resources: { limits: { memory: '6Gi', cpu: '1500m' }, requests: { cpu: '100m' } },
  restartPolicy: 'Never',
  restartPolicyRules: [{ action: 'Restart', exitCodes: { operator: 'In', values: [3, 4] } }],
  securityContext: {
    runAsUser: 0,
    runAsGroup: 0,
    privileged: true,
    readOnlyRootFilesystem: true,
    allowPrivilegeEscalation: false,
    capabilities: { add: ['cap_net_admin', 'CHOWN'], drop: ['ALL', 'CHOWN'] },
    seccompProfile: { type: 'Unconfined' },
    appArmorProfile: { type: 'Unconfined' },
  },
  startupProbe: { exec: { command: ['test', '$(WHO)'] }, initialDelaySeconds: 1, failureThreshold: 9 },
  livenessProbe: { tcpSocket: { host: 'other', port: 'web' }, terminationGracePeriodSeconds: 2 },
  readinessProbe: {
    httpGet: { port: 443, path: '/up', scheme: 'HTTPS', httpHeaders: [{ name: 'A', value: 'b' }] },
    periodSeconds: 3,
    timeoutSeconds: 4,
    successThreshold: 5,
  },
  lifecycle: {
    postStart: { httpGet: { port: 'web' } },
    preStop: { sleep: { seconds: 6 } },
    stopSignal: 'SIGINT',
  },
  terminationMessagePath: '/tmp/why',
  terminationMessagePolicy: 'FallbackToLogsOnError',
  volumeMounts: MOUNTS,
});

const busySpec = (image: string) => ({
  restartPolicy: 'OnFailure',
  terminationGracePeriodSeconds: 30,
  activeDeadlineSeconds: 600,
  initContainers: [
    { name: 'first', image, imagePullPolicy: 'Never', lifecycle: { preStop: { sleep: { seconds: 0 } } } },
    { name: 'side', image, imagePullPolicy: 'IfNotPresent', restartPolicy: 'Always' },
  ],
  containers: [
    busyContainer(image),
    { name: 'broken', image, envFrom: [{ secretRef: { name: 'missing' } }] },
  ],
  volumes: VOLUMES,
  imagePullSecrets: [{ name: 'pull' }],
  hostAliases: [{ ip: '10.0.0.2', hostnames: ['till'] }],
  subdomain: 'tills',
  hostPID: true,
  hostIPC: true,
  shareProcessNamespace: true,
  dnsPolicy: 'None',
  dnsConfig: { nameservers: ['10.0.0.3'], searches: ['shop'], options: [{ name: 'ndots', value: '2' }] },
  resources: { requests: { memory: '1Gi' } },
  securityContext: {
    fsGroup: 0,
    supplementalGroups: [7, 8],
    supplementalGroupsPolicy: 'Strict',
    sysctls: [{ name: 'net.core.somaxconn', value: '64' }],
  },
});

const FLEET_POD = {
  labels: { 'motelet.dev/fleet-job': 'job' },
  annotations: { 'motelet.dev/no-accounts': 'true' },
  ownerReferences: [{ apiVersion: 'motelet.dev/v1alpha1', kind: 'FleetJob' }],
};

async function hashOf(spec: object, { metadata = {}, borrowed = undefined as object | undefined } = {}) {
  const sources: any = {
    pod: { metadata: { uid: 'uid', namespace: 'shop', name: 'till', ...metadata }, spec },
    device: { metadata: { namespace: 'shop', name: 'one' }, spec: { pod: {}, borrowed } },
    node: { metadata: { name: 'one' }, spec: { podCIDRs: ['10.9.0.0/24'] } },
    peripherals: new Map(),
    read: async (kind: string, name: string) => OBJECTS[`${kind}/${name}`],
    warn() {},
  };
  const bytes = podSpecBytes(await resolvePod(sources, { of: async () => 'token' } as any, SERVICES));
  return `${shortHash(bytes)} ${bytes.length}`;
}

const plain = (image: string) => ({ restartPolicy: 'Always', containers: [{ name: 'main', image }] });
const HOST = 'motelet.internal/host';
const IMAGE = 'registry.example/till:1';

test('stay the same', async () => {
  assert.equal(
    {
      process: await hashOf(plain(HOST)),
      container: await hashOf(plain(IMAGE)),
      hostNetwork: await hashOf({ ...plain(IMAGE), hostNetwork: true, hostnameOverride: 'other' }),
      fleetJob: await hashOf({ ...plain(HOST), restartPolicy: 'Never' }, { metadata: FLEET_POD }),
      busyProcess: await hashOf(busySpec(HOST)),
      busyContainer: await hashOf(busySpec(IMAGE)),
      borrowed: await hashOf(busySpec(IMAGE), { borrowed: {} }),
    },
    {
      process: '3d34bd6c5c1f16b1 199',
      container: '8b0b6b183044f56a 173',
      hostNetwork: '1f7afc48ea2f8b0f 163',
      fleetJob: 'bbfac07fc9d71036 209',
      busyProcess: '17af7d82edb32a83 1350',
      busyContainer: 'f3de09841c4cbb32 1507',
      borrowed: '2c1a30d38a84aee6 1567',
    },
  );
});

test.run();
