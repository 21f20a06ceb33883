import * as assert from 'uvu/assert';
import { commandTemplate, unconfinedCommand } from '../../src/fleet/command-template.ts';
import { fieldObstacle } from '../../src/controllers/pods/fields/field-obstacle.ts';
import { fieldRemarks } from '../../src/controllers/pods/fields/field-remarks.ts';
import { findingsOf } from '../../src/controllers/pods/fields/findings.ts';
import type { Target } from '../../src/controllers/pods/fields/rule.ts';
import { suite } from '../support/suite.ts';

const test = suite("the table of a pod's fields");

function target(runner: Target['runner'], capabilities: string[], more: Partial<Target> = {}): Target {
  return {
    runner,
    isLender: false,
    can: (capability) => capabilities.includes(capability),
    os: 'linux',
    engine: undefined,
    isOurRuntimeClass: (name) => name === 'ours',
    ...more,
  };
}

const TARGETS = {
  container: target('container', ['pods', 'confinement']),
  process: target('process', ['pods', 'confinement']),
  olderAgent: target('process', ['pods']),
  basic: target('basic', []),
  guest: target('container', ['pods', 'confinement'], { isLender: true }),
};

function podWith(spec: object, container: object = {}, status: object = {}): any {
  return { metadata: {}, spec: { containers: [{ name: 'main', ...container }], ...spec }, status };
}
const secured = (securityContext: object) => podWith({}, { securityContext });
const limited = (limits: object) => podWith({}, { resources: { limits } });
const mounting = (volume: object, mount: object = {}) =>
  podWith(
    { volumes: [{ name: 'v', ...volume }] },
    { volumeMounts: [{ name: 'v', mountPath: '/v', ...mount }] },
  );
const HOST_PATH = { hostPath: { path: '/v' } };
const device = (ignoreFields?: string[], state = 'online'): any => ({
  device: { spec: { pod: { ignoreFields } } },
  presence: { state },
});

const LETTERS = { impossible: 'X', refused: 'R', unenforced: 'U', ignored: 'I' };

/** The gravest effect on each of TARGETS, in their order; a dot is none. */
function effectsOf(pod: any) {
  const gravest = (each: Target) =>
    Object.entries(LETTERS).find(([effect]) =>
      findingsOf(pod, each).some((found) => found.effect === effect),
    );
  return Object.values(TARGETS)
    .map((each) => gravest(each)?.[1] ?? '.')
    .join('');
}

const CASES: [what: string, pod: object, effects: string][] = [
  ['hostUsers false', podWith({ hostUsers: false }), 'RRRRR'],
  ['hostUsers true', podWith({ hostUsers: true }), '.....'],
  ["another's RuntimeClass", podWith({ runtimeClassName: 'gvisor' }), 'RRRRR'],
  ['our RuntimeClass', podWith({ runtimeClassName: 'ours' }), '.....'],
  ['Windows', podWith({ os: { name: 'windows' } }), 'RRRRR'],
  ['Linux', podWith({ os: { name: 'linux' } }), '.....'],
  ['hostnameOverride', podWith({ hostnameOverride: 'a' }), '.RRR.'],
  ['hostnameOverride with a domain', podWith({ hostnameOverride: 'a.b' }), '.RRRR'],
  ['subdomain', podWith({ subdomain: 'a' }), '.IIII'],
  ['resourceClaims', podWith({ resourceClaims: [{ name: 'a' }] }), 'RRRRR'],
  ["the pod's seLinuxOptions", podWith({ securityContext: { seLinuxOptions: { level: 's0' } } }), 'RRRRR'],
  ['empty seLinuxOptions', secured({ seLinuxOptions: {} }), '.....'],
  ['the default seccomp profile', secured({ seccompProfile: { type: 'RuntimeDefault' } }), '.....'],
  ['a seccomp profile', secured({ seccompProfile: { type: 'Localhost', localhostProfile: 'a' } }), 'RRRRR'],
  ['an AppArmor profile', podWith({ securityContext: { appArmorProfile: { type: 'Localhost' } } }), 'RRRRR'],
  [
    'a profile that each container overrides',
    podWith(
      { securityContext: { seccompProfile: { type: 'Localhost' } } },
      { securityContext: { seccompProfile: { type: 'RuntimeDefault' } } },
    ),
    '.....',
  ],
  ['the default procMount', secured({ procMount: 'Default' }), '.....'],
  ['an unmasked procMount', secured({ procMount: 'Unmasked' }), 'I...I'],
  ['readOnlyRootFilesystem', secured({ readOnlyRootFilesystem: true }), '..RR.'],
  ['no privilege escalation', secured({ allowPrivilegeEscalation: false }), '..RR.'],
  [
    'what asks for nothing',
    secured({
      allowPrivilegeEscalation: true,
      readOnlyRootFilesystem: false,
      runAsNonRoot: false,
      privileged: false,
    }),
    '.....',
  ],
  ['runAsNonRoot', podWith({ securityContext: { runAsNonRoot: true } }), '...R.'],
  ['dropped capabilities', secured({ capabilities: { drop: ['ALL'] } }), '...R.'],
  ["root's dropped capabilities", secured({ runAsUser: 0, capabilities: { drop: ['ALL'] } }), '..RX.'],
  [
    'a user, in a pod that may name no account',
    { ...secured({ runAsUser: 1000 }), metadata: { annotations: { 'motelet.dev/no-accounts': 'true' } } },
    '..RX.',
  ],
  ['an added capability', secured({ capabilities: { add: ['NET_RAW'] } }), '.III.'],
  ['Strict groups', podWith({ securityContext: { supplementalGroupsPolicy: 'Strict' } }), 'R.RRR'],
  [
    'Strict groups with a primary one',
    podWith(
      { securityContext: { supplementalGroupsPolicy: 'Strict' } },
      { securityContext: { runAsGroup: 7 } },
    ),
    '..RX.',
  ],
  ['a read-only host path', mounting(HOST_PATH, { readOnly: true }), '..RR.'],
  ['a read-only claim', mounting({ persistentVolumeClaim: { claimName: 'a', readOnly: true } }), '..RX.'],
  ['a read-only Secret', mounting({ secret: {} }, { readOnly: true, recursiveReadOnly: 'Enabled' }), '...X.'],
  ['recursiveReadOnly', mounting(HOST_PATH, { readOnly: true, recursiveReadOnly: 'Enabled' }), 'R.RRR'],
  ['recursiveReadOnly if possible', mounting(HOST_PATH, { recursiveReadOnly: 'IfPossible' }), '.....'],
  ['a volume of another type', mounting({ nfs: {} }), 'XXXXX'],
  ['such a volume, not mounted', podWith({ volumes: [{ name: 'v', nfs: {} }] }), '.....'],
  ['memory and CPU limits', limited({ memory: '1Gi', cpu: '1' }), '.UUU.'],
  ['limits of 0', limited({ memory: '0', cpu: '0' }), '.....'],
  ['a limit on storage', limited({ 'ephemeral-storage': '1Gi' }), 'UUUUU'],
  ['a limit on huge pages', limited({ 'hugepages-2Mi': '2Mi' }), 'UUUUU'],
  ["the pod's limits", podWith({ resources: { limits: { memory: '1Gi' } } }), 'UUUUU'],
  ['a size on disk', mounting({ emptyDir: { sizeLimit: '1Gi' } }), 'UUUXU'],
  ['a size in memory', mounting({ emptyDir: { medium: 'Memory', sizeLimit: '1Gi' } }), '...X.'],
  ['a new field of the pod', podWith({ hostTime: false }), 'RRRRR'],
  ["a new field of the pod's securityContext", podWith({ securityContext: { landlock: {} } }), 'RRRRR'],
  ['a new field of an init container', podWith({ initContainers: [{ name: 'i', ulimits: [] }] }), 'RRRRR'],
  ["a new field of a container's securityContext", secured({ constructor: 0 }), 'RRRRR'],
  ['a new field of a mount', mounting(HOST_PATH, { noExec: true }), 'RRRRR'],
  ["a new field of a volume's source", mounting({ hostPath: { path: '/v', owner: 1 } }), 'RRRRR'],
  ['a new type of volume', mounting({ hologram: {} }), 'XXXXX'],
  ["a new field of the scheduler's", podWith({ affinity: { moonPhase: 'full' } }), '.....'],
];

for (const [what, pod, effects] of CASES)
  test(`${what}: ${effects}`, () => assert.is(effectsOf(pod), effects));

test("Windows options confine only on Windows, and our agent's own commands are not root's", () => {
  const windows = podWith(
    { os: { name: 'windows' } },
    { securityContext: { windowsOptions: { runAsUserName: 'a' } } },
  );
  const names = (pod: any, on: Target) => findingsOf(pod, on).map(({ name }) => name);
  assert.equal(names(windows, target('basic', [], { os: 'windows' })), ['securityContext.windowsOptions']);
  assert.equal(names(windows, TARGETS.basic), ['os.name']);
  assert.equal(
    names(secured({ runAsNonRoot: true, capabilities: { drop: ['ALL'] } }), target('basic', ['pods'])),
    [],
  );
});

test('a refusal names each field with its place, and what would help', () => {
  const pod = podWith({ hostUsers: false }, { securityContext: { allowPrivilegeEscalation: false } });
  assert.equal(fieldObstacle(pod, TARGETS.olderAgent, device()), {
    reason: 'UnsupportedField',
    message:
      'a process cannot honour hostUsers false, or securityContext.allowPrivilegeEscalation of container "main"; ' +
      "upgrade the device's agent; to run the pod regardless, list hostUsers, securityContext.allowPrivilegeEscalation " +
      "in the EdgeDevice's spec.pod.ignoreFields",
  });
});

test('a waived field is named on the pod, and what cannot work cannot be waived', () => {
  const pod = podWith({ hostTime: false, hostUsers: false });
  assert.match(
    fieldObstacle(pod, TARGETS.container, device(['hostUsers']))!.message,
    /honour hostTime \(a field unknown/,
  );
  assert.is(fieldObstacle(pod, TARGETS.container, device(['hostUsers', 'hostTime'])), undefined);
  assert.match(fieldRemarks(pod, TARGETS.container, {})[0]!.message!, /: hostTime, hostUsers$/);
  assert.equal(fieldObstacle(mounting({ hologram: {} }), TARGETS.container, device(['hologram'])), {
    reason: 'UnsupportedVolume',
    message: 'a device cannot mount volume "v", of type hologram',
  });
});

test('a device that has never connected is not taken for a basic one', () => {
  assert.is(fieldObstacle(secured({ runAsNonRoot: true }), TARGETS.basic, device([], 'unseen')), undefined);
});

test('a pod that began unconfined keeps saying so under an agent that could confine it', () => {
  const pod = secured({ readOnlyRootFilesystem: true });
  const conditions = fieldRemarks(pod, TARGETS.olderAgent, {});
  assert.match(conditions[0]!.message!, /: securityContext.readOnlyRootFilesystem$/);
  assert.equal(fieldRemarks({ ...pod, status: { conditions } }, TARGETS.process, {}), conditions);
});

test('a device that keeps naming other fields cannot grow the list without end, or push ours out', () => {
  const pod = podWith({ hostUsers: false });
  for (let round = 0; round < 5; round++) {
    const ignored = Array.from({ length: 64 }, (_, index) => `a${round}.${index}`);
    pod.status.conditions = fieldRemarks(pod, TARGETS.guest, { ignored });
  }
  const names = pod.status.conditions[0].message.split(', ');
  assert.equal([names.length, names.at(-1)], [128, 'hostUsers']);
});

test('limits are grouped by their cause, and each cause has its fix', () => {
  const pod = limited({ memory: '1Gi', cpu: '1' });
  const messageOn = (on: Target) => fieldRemarks(pod, on, {})[1]!.message!;
  const lacking = (lacks: object) => target('container', [], { engine: { lacks } as any });
  assert.is(
    messageOn(TARGETS.process),
    'resources.limits.cpu and resources.limits.memory are not enforced: a process has no cgroup of its own. To fix: run the pod from a container image',
  );
  assert.match(
    messageOn(lacking({ cpu: 'no controller' })),
    /^resources.limits.cpu is .*CFS.*CONFIG_CFS_BANDWIDTH$/,
  );
  assert.match(
    messageOn(lacking({ memory: 'rootless' })),
    /^resources.limits.memory is .*rootless.*Delegate=/,
  );
});

test("only a command's own template is tried without its confinement", () => {
  const { spec } = commandTemplate({ command: ['sudo', 'true'] });
  const tolerations = [{ key: 'a', operator: 'Exists' }];
  const bare = unconfinedCommand({ spec: { ...spec, tolerations } })!.spec;
  assert.equal(
    [bare.tolerations, bare.containers[0]!.command, bare.containers[0]!.securityContext],
    [tolerations, ['sudo', 'true'], undefined],
  );
  assert.is(unconfinedCommand({ spec: { containers: spec.containers } }), undefined);
  assert.is(unconfinedCommand(commandTemplate({ command: ['true'], asRoot: true })), undefined);
});

test.run();
