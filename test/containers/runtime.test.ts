import '../support/own-network.ts';
import { commandsOf, example, wordsOf } from '../support/manual.ts';
import { randomBytes } from 'node:crypto';
import * as assert from 'uvu/assert';
import { BUSYBOX, startBox, type Box } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { scraperFor } from '../support/idle-link.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { inTerminal } from '../support/terminal.ts';
import { until } from '../support/until.ts';

const test = suite('containers');
let fleet: ContainerFleet;
let box: Box;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  box = await startBox(context);
  // The box has no systemd, and its device has a password.
  const line = commandsOf(
    example('containers', 'podman.socket', { '--join @join-token': `--engine=${box.socket}` }),
  ).at(-1)!;
  await fleet.addBoxDevice(context, box, 'strict', { flags: wordsOf(line).slice(2) });
  await fleet.addBoxDevice(context, box, 'lax', { allow: 'containers,host-network,host-path,privileged' });
  await fleet.runContainer('idle', 'strict', IDLE);
  await fleet.podPhase('idle', 'Running');
});

const kubectlCommand = (...args: string[]) => [fleet.binaries.kubectl, ...fleet.kubectlFlags, ...args];

test('the Node shows the engine and its images, and the pod its image', async () => {
  const node = await fleet.when('nodes', 'strict', ({ status }) => status.images);
  assert.match(node.status.nodeInfo.containerRuntimeVersion, /^podman:\/\/\d/);
  assert.is(condition(node, 'ContainerEngineReady').status, 'True');
  assert.is(node.status.images[0].names[0], BUSYBOX);
  assert.ok(node.status.images[0].sizeBytes > 500_000);
  assert.match(
    (await fleet.get('pods', 'idle')).status.containerStatuses[0].imageID,
    /^localhost\/busybox@sha256:/,
  );
});

test("command and args replace the image's as on a kubelet, and its user, directory and variables hold", async () => {
  const image = 'localhost/greeter:1';
  await box.addImage(image, [
    'ENTRYPOINT ["echo", "entry"]',
    'CMD ["cmd"]',
    'USER 1234',
    'WORKDIR /tmp',
    'ENV A=image',
    'ENV B=image',
  ]);
  const variants = {
    neither: [{}, 'entry cmd\n'],
    args: [{ args: ['own'] }, 'entry own\n'],
    command: [{ command: ['echo', 'own'] }, 'own\n'],
    settings: [
      { command: ['sh', '-c', 'echo $(id -u) $PWD $A $B $HOSTNAME'], env: [{ name: 'B', value: 'pod' }] },
      '1234 /tmp image pod greeter\n',
    ],
  } as const;
  const containers = Object.entries(variants).map(([name, [fields]]) => ({ name, image, ...fields }));
  await fleet.runPod('greeter', 'strict', '', { containers, securityContext: { runAsNonRoot: true } });
  for (const [name, [, expected]] of Object.entries(variants))
    assert.is(await fleet.outputOf('greeter', '-c', name), expected);
});

test('limits and the security context reach the kernel', async () => {
  const script = `cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes
    cut -d' ' -f1 cpu.max 2>/dev/null || cat cpu/cpu.cfs_quota_us; grep -E 'CapEff|NoNewPrivs' /proc/1/status
    cat /proc/sys/net/ipv4/tcp_keepalive_time`;
  const securityContext = {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] },
  };
  await fleet.runPod('confined', 'strict', '', {
    containers: [
      busybox(script, { securityContext, resources: { limits: { memory: '48Mi', cpu: '250m' } } }),
    ],
    securityContext: { sysctls: [{ name: 'net.ipv4.tcp_keepalive_time', value: '77' }] },
  });
  assert.is(
    await fleet.outputOf('confined'),
    '50331648\n25000\nCapEff:\t0000000000000400\nNoNewPrivs:\t1\n77\n',
  );
  assert.not(condition(await fleet.get('pods', 'confined'), 'motelet.dev/FieldsIgnored'));
});

test('a container that exits with 137 by itself is not called OOMKilled', async () => {
  await fleet.runPod('fake-oom', 'strict', '', {
    containers: [busybox('exit 137', { resources: { limits: { memory: '32Mi' } } })],
  });
  assert.is(ending(await fleet.podPhase('fake-oom', 'Failed')).reason, 'Error');
});

const secured = (securityContext: object) => ({ containers: [busybox('true', { securityContext })] });
const WAYS_ONTO_THE_HOST: Record<string, [word: string, spec: object]> = {
  privileged: ['privileged', secured({ privileged: true })],
  capability: ['privileged', secured({ capabilities: { add: ['cap_sys_admin'] } })],
  unconfined: ['privileged', secured({ seccompProfile: { type: 'Unconfined' } })],
  pid: ['privileged', { hostPID: true }],
  ipc: ['privileged', { hostIPC: true }],
  sysctl: ['privileged', { securityContext: { sysctls: [{ name: 'net.core.somaxconn', value: '64' }] } }],
  network: ['host-network', { hostNetwork: true }],
  'low-port': [
    'host-network',
    { containers: [busybox('true', { ports: [{ containerPort: 22, hostPort: 22 }] })] },
  ],
  probe: [
    'host-network',
    { containers: [busybox('true', { readinessProbe: { tcpSocket: { host: '127.0.0.1', port: 9 } } })] },
  ],
  path: [
    'host-path',
    {
      volumes: [{ name: 'v', hostPath: { path: '/usr' } }],
      containers: [busybox('true', { volumeMounts: [{ name: 'v', mountPath: '/v', readOnly: true }] })],
    },
  ],
};

for (const [name, [word, spec]] of Object.entries(WAYS_ONTO_THE_HOST)) {
  test(`a way onto the host needs the owner's word: ${name}`, async () => {
    await fleet.runContainer(`no-${name}`, 'strict', 'true', spec);
    await fleet.runContainer(`yes-${name}`, 'lax', 'true', spec);
    const { status } = await fleet.when('pods', `no-${name}`, (pod) => pod.status.reason);
    assert.equal([status.phase, status.reason], ['Pending', 'NotAllowed']);
    assert.match(status.message, `add "${word}"`);
    await fleet.podPhase(`yes-${name}`, 'Succeeded');
  });
}

test('a device that allows only containers runs no process, and a pod cannot mix the two', async () => {
  await fleet.runPod('process', 'strict', 'true');
  await fleet.runPod('mixed', 'strict', '', {
    containers: [busybox('true'), hostContainer('true', { name: 'host' })],
  });
  assert.match(
    (await fleet.when('pods', 'process', ({ status }) => status.reason)).status.message,
    'add "host"',
  );
  assert.is(
    (await fleet.when('pods', 'mixed', ({ status }) => status.reason)).status.reason,
    'UnsupportedImage',
  );
});

test('exec carries every byte both ways, and the exit code', async () => {
  // With the keys that detach from an engine's console.
  const input = Buffer.concat([Buffer.from([0x10, 0x11]), randomBytes(8 * 2 ** 20)]);
  const { bytes, code, stderr } = await fleet.kubectl(
    ['exec', '-i', 'idle', '--', 'sh', '-c', 'cat; echo end >&2; exit 7'],
    { input },
  );
  assert.equal([bytes.length, code, stderr.split('\n')[0]], [input.length, 7, 'end']);
  assert.ok(bytes.equals(input));
});

test('a caller that leaves takes its command with it', async (context) => {
  const kubectl = fleet.spawnKubectl(context, [
    'exec',
    'idle',
    '--',
    'sh',
    '-c',
    '/bin/sleep 7777 & exec /bin/sleep 7777',
  ]);
  await fleet.shows('idle', 'ps | grep -c "sleep 777[7]"', '2\n');
  kubectl.kill('SIGKILL');
  await fleet.shows('idle', 'ps | grep -c "sleep 777[7]"', '0\n');
});

for (const verb of ['exec', 'attach']) {
  test(`${verb} gives a terminal that follows its size and takes Ctrl-C`, async (context) => {
    await fleet.runPod(verb, 'strict', '', {
      containers: [busybox('', { command: ['sh'], stdin: true, tty: true })],
    });
    await fleet.podPhase(verb, 'Running');
    const terminal = await inTerminal(
      context,
      kubectlCommand(verb, '-it', verb, ...(verb === 'exec' ? ['--', 'sh'] : [])),
    );
    const showsSize = async (size: string) => {
      terminal.type(`until [ "$(stty size)" = "${size}" ]; do sleep 0.05; done; echo "size $(stty size)"\r`);
      await terminal.shows(new RegExp(`size ${size}`));
    };
    await terminal.shows(/# |pressing enter/);
    await showsSize('30 100');
    terminal.resize(120, 40);
    await showsSize('40 120');
    terminal.type("sh -c 'echo sleep$((1+1)); exec sleep 600'\r");
    await terminal.shows(/sleep2/);
    terminal.type('\x03');
    await terminal.shows(/\^C[^]*# /);
    terminal.type('exit 5\r');
    assert.is(await terminal.exitCode, verb === 'exec' ? 5 : 0);
  });
}

test("a caller's leaving ends a container's input only with stdinOnce", async (context) => {
  const reader = (more: object) => ({ containers: [busybox('cat; echo closed', { stdin: true, ...more })] });
  await fleet.runPod('open', 'strict', '', reader({}));
  await fleet.runPod('once', 'strict', '', reader({ stdinOnce: true }));
  for (const pod of ['open', 'once']) await fleet.podPhase(pod, 'Running');
  for (const logged of ['a\n', 'a\nb\n']) {
    const kubectl = fleet.spawnKubectl(context, ['attach', '-i', 'open']);
    kubectl.stdin.end(logged.slice(-2));
    await until('the line', async () => (await fleet.kubectl(['logs', 'open'])).stdout === logged);
    kubectl.kill();
  }
  assert.is((await fleet.kubectl(['attach', '-iq', 'once'], { input: 'x\n' })).stdout, 'x\nclosed\n');
  await fleet.podPhase('once', 'Succeeded');
});

test("a new image restarts a service's container, and a stop uses the image's signal", async () => {
  await box.addImage('localhost/quitter:1', ['STOPSIGNAL SIGUSR1']);
  const container = busybox('trap "echo usr1; exit" USR1; echo up; cat /version; sleep 3600 & wait', {
    image: 'localhost/quitter:1',
  });
  await fleet.runPod('upgraded', 'strict', '', { restartPolicy: 'Always', containers: [container] });
  await until('its trap', async () => (await fleet.kubectl(['logs', 'upgraded'])).stdout);
  await box.addImage('localhost/quitter:2', [], { version: 'two' });
  await fleet.kubectl(['set', 'image', 'pod/upgraded', 'main=localhost/quitter:2']);
  await fleet.when(
    'pods',
    'upgraded',
    (pod) => isReady(pod) && pod.status.containerStatuses[0].restartCount === 1,
  );
  await fleet.shows('upgraded', 'cat /version', 'two');
  assert.match((await fleet.kubectl(['logs', '--previous', 'upgraded'])).stdout, /usr1\n$/);
});

test("a container's usage is in the node's summary", async () => {
  const scrape = await scraperFor(fleet);
  const usage = await until('its usage', async () => {
    const { pods } = JSON.parse(await scrape('/stats/nodes/strict/summary'));
    return pods.find(({ podRef }: any) => podRef.name === 'idle')?.containers[0];
  });
  assert.ok(usage.cpu.usageCoreNanoSeconds > 0);
  assert.ok(usage.memory.workingSetBytes > 50_000 && usage.memory.workingSetBytes < 100e6);
});

test('a pod that has finished or gone leaves no container, file or mount', async () => {
  const volumes = [{ name: 'v', emptyDir: { medium: 'Memory' } }];
  const containers = ['a', 'b'].map((name) =>
    busybox(IDLE, { name, volumeMounts: [{ name: 'v', mountPath: '/v', subPath: name }] }),
  );
  const pods = [
    await fleet.runPod('brief', 'strict', '', { volumes, containers }),
    await fleet.runContainer('done', 'strict', 'echo kept'),
  ];
  await fleet.podPhase('brief', 'Running');
  await fleet.kubectl(['delete', 'pod', 'brief']);
  const traces = () =>
    box.shell(`podman ps -a; cat /proc/mounts; ls ${fleet.directory}/devices/strict/state/mounts`);
  for (const { metadata } of pods)
    await until('its traces to go', async () => !(await traces()).includes(metadata.uid));
  assert.is(await fleet.outputOf('done'), 'kept\n');
});

test.run();
