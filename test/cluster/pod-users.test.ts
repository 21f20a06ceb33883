import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { podIdRange } from '../../devices/agent/process-runtime/id-range.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { ACCOUNTS, ALICE, DEVICES, SERIAL } from '../support/device-setups.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { directory, onHost, tries } from '../support/host-volumes.ts';
import { example, wordsOf } from '../support/manual.ts';
import { motelet } from '../support/motelet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { isAlive, killProcessesOf } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("process pods' users and mounts");
const IDLE = 'exec sleep 1000';
const V = '$MOTELET_VOLUMES';
const NOBODY = 65534;
const UNCLAIMED = podIdRange().first;
let fleet: Fleet;
let agent: ReturnType<Fleet['startAgent']>;
let count = 0;

async function startDevice(context: Context, name: string, setup: string, flags: string[]) {
  const script = `umask 022; mount -t tmpfs own /var/tmp; ${ACCOUNTS}\n${setup}\nexec "$@"`;
  const login = await fleet.addDevice(name, { pod: { allocatable: 100 } });
  const started = fleet.startAgent(context, login, flags, ['unshare', '-m', 'sh', '-ec', script, 'device']);
  await fleet.nodeReady(name);
  return started;
}

test.before(async (context) => {
  requirePrograms('busybox', 'unshare', 'nsenter', 'setpriv');
  if (process.getuid?.() !== 0 || spawnSync('unshare', ['-m', 'unshare', '-r', 'true']).status !== 0)
    throw new MissingProgramError('it takes root, and mount and user namespaces');
  fleet = await startFleet(context);
  await fleet.create('secrets', 'login', { stringData: { password: 'hush' } });
  const flags = ['--allow=host', '--allow-group=serial'];
  agent = await startDevice(context, 'usual', DEVICES.usual, flags);
  for (const name of ['busybox', 'bare'] as const) await startDevice(context, name, DEVICES[name], flags);
});

interface Wish {
  name?: string;
  /** Each is mounted at its name. */
  volumes?: Record<string, any>;
  container?: object;
  securityContext?: object;
  restartPolicy?: string;
}

async function start(device: string, script: string, { name, volumes = {}, container, ...spec }: Wish = {}) {
  const entries = Object.entries(volumes);
  name ??= `pod${++count}`;
  const volumeMounts = entries.map(([key, { mount }]) => ({ name: key, mountPath: `/${key}`, ...mount }));
  await fleet.runPod(name, device, '', {
    volumes: entries.map(([key, source]) => ({ name: key, ...source, mount: undefined })),
    containers: [hostContainer(script, { volumeMounts, ...container })],
    ...spec,
  });
  return name;
}

async function logOf(name: string) {
  await fleet.when('pods', name, ({ status }) => /Succeeded|Failed/.test(status.phase));
  return (await fleet.kubectl(['logs', name])).stdout.trim();
}

const outputOf = async (...pod: Parameters<typeof start>) => logOf(await start(...pod));

async function service(device: string, wish?: Wish, script = IDLE) {
  const name = await start(device, script, wish);
  await fleet.when('pods', name, isReady);
  const run = async (line: string) => {
    const { stdout, stderr } = await fleet.kubectl(['exec', name, '--', 'sh', '-c', line]);
    return (stdout + stderr).trim();
  };
  return { name, run, remove: () => fleet.kubectl(['delete', 'pod', name]) };
}

async function refusalOf(device: string, wish: Wish) {
  const waiting = (pod: any) => pod.status.containerStatuses?.[0].state.waiting?.message;
  const pod = await fleet.when('pods', await start(device, 'true', wish), waiting);
  assert.is(pod.status.phase, 'Pending');
  return waiting(pod);
}

const SECRET = { login: { secret: { secretName: 'login' } } };

async function assertApart(device: string, securityContext?: object) {
  const first = await service(device, { volumes: SECRET, securityContext }, `echo $$$$ >pid; ${IDLE}`);
  const [pid, volumes, home] = (await first.run(`cat pid; echo ${V}; pwd`)).split('\n');
  const attempts = tries(
    `cat ${volumes}/login/password`,
    `ls ${home}`,
    `cd ${dirname(home!)}`,
    `cat /proc/${pid}/environ`,
    `kill -0 ${pid}`,
  );
  assert.is(await first.run(tries(`cat ${volumes}/login/password`, `kill -0 ${pid}`)), 'yes yes');
  assert.is(await outputOf(device, attempts, { securityContext }), 'no no no no no');
}

for (const device of Object.keys(DEVICES)) {
  test(`${device}: a pod cannot read another's Secret, files or environment, or signal it`, () =>
    assertApart(device));

  test(`${device}: a Secret's files can be read and not changed`, async () => {
    const file = `${V}/login/password`;
    const attempts = tries(`cat ${file}`, `chmod u+w ${file}`, `echo >>${file}`, `touch ${V}/login/new`);
    assert.is(await outputOf(device, attempts, { volumes: SECRET }), 'yes no no no');
  });

  test(`${device}: a pod gets the groups that the owner allows, and those that mean nothing`, async () => {
    const securityContext = { fsGroup: 4444, supplementalGroups: [SERIAL] };
    const script = `id -G | tr ' ' '\\n' | grep -x '4...' | sort; touch ${V}/own/file; stat -c %g ${V}/own/file`;
    const output = await outputOf(device, script, { securityContext, volumes: { own: { emptyDir: {} } } });
    assert.is(output, `${SERIAL}\n4444\n4444`);
  });
}

for (const device of ['usual', 'busybox']) {
  test(`${device}: two pods with one runAsUser that is no account both have it, and stay apart`, async () => {
    const securityContext = { runAsUser: 4321, runAsGroup: 4321 };
    await assertApart(device, securityContext);
    const script = 'id -u; id -g; touch file; stat -c %u file /etc/passwd';
    assert.is(await outputOf(device, script, { securityContext }), '4321\n4321\n4321\n0');
  });

  test(`${device}: a pod finds its user in passwd, and so do its hook, probe and exec`, async () => {
    const note = (name: string) => ({ exec: { command: ['sh', '-c', `whoami >${name}`] } });
    const container = { lifecycle: { postStart: note('hook') }, readinessProbe: note('probe') };
    const pod = await service(device, { container }, `whoami >main; ${IDLE}`);
    const [uid, ...names] = (await pod.run('id -u; whoami; id -gn; cat main hook probe')).split('\n');
    assert.equal(names, Array(5).fill(`pod-${uid}`));
    assert.is(await pod.run(`${process.execPath} -p 'os.userInfo().homedir === process.cwd()'`), 'true');
  });

  test(`${device}: a readOnly mount is read-only by any path, and the rest is not`, async () => {
    const path = directory(0o777);
    fs.mkdirSync(join(path, 'inner'));
    fs.chmodSync(join(path, 'inner'), 0o777);
    const volumes = {
      ...onHost(path, { readOnly: true }),
      inner: { hostPath: { path: join(path, 'inner') } },
      empty: { emptyDir: {}, mount: { readOnly: true } },
    };
    const places = [`${V}/data`, path, `${V}/empty`, `${V}/inner`, '.'];
    const attempts = tries(...places.map((place) => `touch ${place}/file`));
    const pod = await service(device, { volumes }, `(${attempts}) >tried; mv tried main; ${IDLE}`);
    assert.is(await pod.run(attempts), 'no no no yes yes');
    assert.is(await pod.run('cat main'), 'no no no yes yes');
    fs.writeFileSync(join(path, 'from-the-device'), 'seen');
    assert.is(await pod.run(`cat ${V}/data/from-the-device`), 'seen');
  });

  test(`${device}: readOnlyRootFilesystem leaves a pod its own directories and its volumes`, async () => {
    const places = [directory(0o777), '/var/tmp', '.', '$TMPDIR', `${V}/data`];
    const container = { securityContext: { readOnlyRootFilesystem: true, runAsUser: 4321 } };
    const script = tries(...places.map((place) => `touch ${place}/file`), 'echo >$MOTELET_TERMINATION_LOG');
    const output = await outputOf(device, script, { container, volumes: onHost(directory(0o777)) });
    assert.is(output, 'no no yes yes yes yes');
  });

  test(`${device}: a pod that gives up privileges can gain none`, async () => {
    const statusOf = (securityContext: object) =>
      outputOf(device, 'grep -E "^(CapBnd|NoNewPrivs)" /proc/self/status', {
        container: { securityContext },
      });
    assert.match(await statusOf({}), /NoNewPrivs:\s0/);
    assert.match(await statusOf({ allowPrivilegeEscalation: false }), /NoNewPrivs:\s1/);
    assert.match(
      await statusOf({ capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] } }),
      device === 'usual' ? /CapBnd:\s0+400\n/ : /NoNewPrivs:\s1/,
    );
  });
}

test('a device without namespaces keeps a pod Pending that needs them', async () => {
  const volumes = onHost(directory(0o777), { readOnly: true });
  assert.match(await refusalOf('bare', { volumes }), /cannot honour readOnly .* unshare/);
  assert.match(await refusalOf('bare', { securityContext: { runAsUser: 4321 } }), '--allow-user 4321');
});

test('one path cannot be both read-only and writable', async () => {
  const path = directory(0o777);
  const volumes = { ...onHost(path, { readOnly: true }), again: { hostPath: { path } } };
  assert.match(await refusalOf('usual', { volumes }), 'both read-only and writable');
});

test("an account or a group of the device takes the owner's word, which the pod names", async (context) => {
  const refusals = [
    [{ runAsUser: ALICE }, '--allow-user alice'],
    [{ runAsUser: NOBODY }, '--allow-user nobody'],
    [{ runAsGroup: 1 }, '--allow-group daemon'],
    [{ fsGroup: 1 }, '--allow-group daemon'],
    [{ supplementalGroups: [4444, 1] }, '--allow-group daemon'],
    [{ supplementalGroups: [0] }, 'add "privileged"'],
  ] as const;
  for (const [securityContext, fix] of refusals)
    assert.match(await refusalOf('usual', { securityContext }), fix);
  const config = join(scratchDirectory(), 'agent.yaml');
  fs.writeFileSync(config, 'allow: [host]\nallow-user: [alice, 4321]');
  await startDevice(context, 'listing', 'export MOTELET_ALLOW_GROUP=1', [`--config=${config}`]);
  const script = `whoami; id -g; cat ${V}/login/password`;
  const securityContext = { runAsUser: ALICE, runAsGroup: 1 };
  assert.is(await outputOf('listing', script, { securityContext, volumes: SECRET }), 'alice\n1\nhush');
  const path = directory(0o777);
  await outputOf('listing', `touch ${path}/file`, { securityContext: { runAsUser: 4321 } });
  assert.is(fs.statSync(join(path, 'file')).uid, 4321);
});

test("the manual's flags let a pod name that account and those groups", async (context) => {
  const ours = { 'motelet agent --join @join-token': '', sensors: 'alice', 'dialout,gpio': 'daemon,serial' };
  await startDevice(context, 'by-the-book', '', wordsOf(example('process-pods', '--allow-user', ours)));
  const securityContext = { runAsUser: ALICE, supplementalGroups: [1, SERIAL] };
  const output = await outputOf('by-the-book', 'whoami; id -G', { securityContext });
  // The last is the pod's own group.
  assert.match(output, new RegExp(`^alice\\n${ALICE} 1 ${SERIAL} \\d{10}$`));
});

test("privileged covers every account, but not another pod's user, nor a guest of a lender", async (context) => {
  await startDevice(context, 'trusting', '', ['--allow=host,privileged']);
  const securityContext = { runAsUser: ALICE };
  assert.is(await outputOf('trusting', 'whoami', { securityContext }), 'alice');
  const { run } = await service('trusting', { securityContext: { runAsUser: 0 }, volumes: SECRET });
  assert.is(
    await run('[ /proc/self/ns/mnt -ef /proc/$PPID/ns/mnt ] && echo "the agent\'s mounts"'),
    "the agent's mounts",
  );
  const id = Number(await outputOf('trusting', 'id -u'));
  for (const field of ['runAsUser', 'runAsGroup', 'fsGroup'])
    assert.match(await refusalOf('trusting', { securityContext: { [field]: id } }), "pods' own users");
  await fleet.create('pods', 'guest', {
    metadata: { annotations: { 'motelet.dev/no-accounts': 'true' } },
    spec: { nodeName: 'trusting', securityContext, containers: [hostContainer('true')] },
  });
  await fleet.when('pods', 'guest', ({ status }) => /the lender does not allow/.test(JSON.stringify(status)));
});

test('a pod keeps its user and its view when the agent restarts and when the power fails', async () => {
  const volumes = onHost(directory(0o777), { readOnly: true });
  const pod = await service('usual', { restartPolicy: 'Always', volumes });
  const look = `id; touch kept; ${tries(`touch ${V}/data/file`)}`;
  const before = await pod.run(look);
  assert.match(before, /^uid=\d{10}\(pod-.*\nno$/);
  for (const isPowerCut of [false, true]) {
    await agent.stop();
    if (isPowerCut) killProcessesOf(agent.stateDirectory);
    agent.start();
    await until('the same answer', async () => (await pod.run(look)) === before);
  }
  await fleet.when('pods', pod.name, ({ status }) => status.containerStatuses[0].restartCount === 1);
});

test('no process outlives its pod, however it hides', async () => {
  const script = `(env -i setsid sh -c 'echo $$$$; ${IDLE}' &) | head -n 1`;
  const pid = Number(await outputOf('usual', script));
  assert.ok(pid > 1);
  await until('the daemon to be killed', () => !isAlive(pid));
});

test("a host volume's data passes to a pod once the owner gives it, and on to the next, with its modes", async () => {
  const path = directory(0o755);
  const write = `cd ${V}/data/db; echo >>count; echo >>private; stat -c %a . private; wc -l <count`;
  spawnSync('sh', [
    '-c',
    `cd ${path}; umask 077; mkdir db; echo >db/count; touch db/private root; chown -R nobody db`,
  ]);
  const refused = await start('usual', tries(`cat ${path}/db/private`), { volumes: onHost(path) });
  assert.is(await logOf(refused), 'no');
  const events = ['get', 'events', `--field-selector=involvedObject.name=${refused},reason=FilesNotGiven`];
  await until('the warning', async () => (await fleet.kubectl(events)).stdout.includes(`-h ${UNCLAIMED}`));
  spawnSync('chown', ['-R', String(UNCLAIMED), join(path, 'db')]);
  for (const lines of [2, 3])
    assert.is(await outputOf('usual', write, { volumes: onHost(path) }), `700\n600\n${lines}`);
  const read = tries(`cat ${path}/db/private`, `cat ${path}/root`);
  assert.is(await outputOf('usual', read), 'no no');
  assert.is(await outputOf('usual', read, { volumes: onHost(path, { readOnly: true }) }), 'yes no');
  assert.is(await outputOf('usual', write, { volumes: onHost(path) }), '700\n600\n4');
});

test('in a rolling update both pods can write, and the second ends up with private files', async () => {
  const path = join(directory(0o777), 'made/here');
  const volumes = { data: { hostPath: { path, type: 'DirectoryOrCreate' } } };
  const old = await service('usual', { volumes });
  await old.run(`umask 077; echo old >${path}/key`);
  const next = await service('usual', { volumes });
  assert.is(await next.run(`echo next >>${path}/key; echo next >${path}/new`), '');
  assert.is(
    await old.run(`echo old | tee -a ${path}/key >>${path}/new; umask 077; echo old >${path}/late`),
    '',
  );
  await old.remove();
  await until('the last files to pass on', async () => (await next.run(`cat ${path}/late`)) === 'old');
  assert.is(await next.run(`stat -c %a ${path}/key; cat ${path}/key`), '600\nold\nnext\nold');
});

test('the data of a runAsUser that is no account stays usable', async () => {
  const wish = { volumes: onHost(directory(0o700, UNCLAIMED)), securityContext: { runAsUser: 4321 } };
  for (const lines of ['1', '2'])
    assert.is(await outputOf('usual', `cd ${V}/data; echo >>count; wc -l <count`, wish), lines);
});

test('what a pod leaves in a temporary directory goes to its successor, and to no other by any mount', async () => {
  const script = 'umask 077; echo >>/var/tmp/state; wc -l </var/tmp/state';
  assert.is(await outputOf('usual', script, { name: 'app-5d8f7c9b64-x2x4z' }), '1');
  for (const path of ['/var/tmp', '/var/tmp/state'])
    assert.is(await outputOf('usual', tries('cat /var/tmp/state'), { volumes: onHost(path) }), 'no');
  assert.is(await outputOf('usual', script, { name: 'app-7c9b645d8f-k8q7w' }), '2');
});

test("each pod of aranya's image has a user of its own, for all its steps, and keeps its host volume's data", async () => {
  const path = directory(0o700, UNCLAIMED);
  const run = async () => {
    const args = ['id -u', 'id -u', `echo >>${path}/count; wc -l <${path}/count`];
    const container = { image: HOSTEXEC_IMAGE, command: ['sh', '-c'], args };
    return (await outputOf('usual', '', { container, volumes: onHost(path, { mountPath: path }) })).split(
      '\n',
    );
  };
  const first = await run();
  const second = await run();
  assert.equal([first[1], first[2], second[2]], [first[0], '1', '2']);
  assert.is.not(first[0], second[0]);
  assert.is(await outputOf('usual', `wc -l <${path}/count`, { volumes: onHost(path) }), '2');
});

test('motelet run has a user of its own each time, and can use the readable files of the last', async () => {
  const run = async (script: string) => {
    const args = ['run', '--selector=kubernetes.io/hostname=usual', '--', 'sh', '-c', script];
    return (await motelet(args, { env: { KUBECONFIG: fleet.plane.kubeconfig } })).stdout;
  };
  assert.match(await run('cd /var/tmp; date >open; umask 077; date >private; whoami'), /pod-\d+/);
  assert.match(await run(tries('date >/var/tmp/open', 'cat /var/tmp/private')), 'yes no');
});

test('an agent in a container with 65,536 ids finds users among them', async (context) => {
  const holder = spawn('unshare', ['-U', 'sh', '-c', 'echo; exec sleep 1000']);
  context.defer(() => holder.kill());
  await once(holder.stdout, 'data');
  for (const map of ['uid_map', 'gid_map']) fs.writeFileSync(`/proc/${holder.pid}/${map}`, '0 0 65536');
  await startDevice(context, 'narrow', `set -- nsenter -t ${holder.pid} -U unshare -m "$@"`, [
    '--allow=host',
  ]);
  assert.match(await outputOf('narrow', 'whoami'), /^pod-6[01]\d{3}$/);
  await assertApart('narrow', { runAsUser: 4321 });
});

test('an exec has a terminal that its user can open', async () => {
  const { name } = await service('usual');
  const script = `${fleet.binaries.kubectl} ${fleet.kubectlFlags.join(' ')} exec -it ${name} -- sh -c 'echo mine >$(tty)'`;
  const terminal = spawn('script', ['-qec', script, '/dev/null']);
  assert.match(await text(terminal.stdout), /mine\r?$/m);
  terminal.stdin.end();
});

test('a pod can have a larger environment than one variable takes', async () => {
  const env = ['A', 'B'].map((name) => ({ name, value: "é'".repeat(40_000) }));
  const container = { env, readinessProbe: { exec: { command: ['sh', '-c', '[ "$A" = "$B" ]'] } } };
  assert.is(await (await service('usual', { container })).run('printf %s "$A" | wc -c'), '120000');
});

test('an agent that is not root runs pods as itself, and read-only is read-only there too', async (context) => {
  const home = directory(0o700, ALICE);
  const checkout = process.cwd();
  // Alice must get to the built agent and to her password, whoever's directories they are in.
  const setup = `mkdir /var/tmp/code; mount --rbind ${checkout} /var/tmp/code; node=$1 main=$2; shift 2
    cp ${fleet.directory}/devices/own/password ${home}; cp "$node" /var/tmp/node
    set -- setpriv --reuid ${ALICE} --regid ${ALICE} --clear-groups /var/tmp/node "/var/tmp/code\${main#${checkout}}" "$@"`;
  const flags = ['--allow=host', '--ephemeral', `--state-dir=${home}`, `--work-dir=${home}/work`];
  await startDevice(context, 'own', setup, [...flags, `--password-file=${home}/password`]);
  const path = directory(0o700, ALICE);
  const proc = { hostPath: { path: '/proc' }, mount: { readOnly: true } };
  const volumes = { ...SECRET, ...onHost(path, { readOnly: true }), proc };
  const attempts = tries(
    `touch ${path}/file`,
    `chmod u+w ${V}/login/password`,
    `unshare -rm sh -c 'umount ${path}; touch ${path}/file'`,
    'touch file',
  );
  assert.is(await outputOf('own', `whoami; ${attempts}`, { volumes }), 'alice\nno no no yes');
  assert.match(await refusalOf('own', { securityContext: { fsGroup: 4444 } }), 'the agent is not root');
});

test.run();
