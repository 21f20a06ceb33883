import '../support/own-network.ts';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { BUSYBOX, startBox } from '../support/box.ts';
import { busybox, IDLE, startContainerFleet, type ContainerFleet } from '../support/container-fleet.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import { sharedDirectory } from '../support/processes.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('volumes');
let fleet: ContainerFleet;
let agent: Awaited<ReturnType<ContainerFleet['addBoxDevice']>>;

test.before(async (context) => {
  fleet = await startContainerFleet(context);
  const spec = { connectivity: { offlineAfter: '100ms' } };
  agent = await fleet.addBoxDevice(context, await startBox(context), 'box', {
    allow: 'containers,host,host-path',
    spec,
  });
});

/** In both, a script finds the volume at `$MOTELET_VOLUMES/v`. */
const RUNTIMES = { container: busybox, process: hostContainer };
const V = '$MOTELET_VOLUMES/v';
const mounted = (mount: object = {}) => ({ volumeMounts: [{ name: 'v', mountPath: '/v', ...mount }] });
const withVolume = (volume: object, ...containers: object[]) => ({
  volumes: [{ name: 'v', ...volume }],
  containers,
});

for (const [runtime, container] of Object.entries(RUNTIMES)) {
  const run = (name: string, volume: object, script: string, mount?: object) =>
    fleet.runPod(name, 'box', '', withVolume(volume, container(script, mounted(mount))));

  test(`${runtime}: a ConfigMap's file reaches the latest value, edited offline or made anew`, async () => {
    const name = `${runtime}-latest`;
    const edit = (value: string) => fleet.patch('configmaps', name, { data: { a: value } });
    const holds = (value: string) => fleet.shows(name, `cat ${V}/a`, value);
    await fleet.create('configmaps', name, { data: { a: 'first' } });
    await run(name, { configMap: { name } }, IDLE);
    await holds('first');
    agent.link.cut();
    await fleet.when('nodes', 'box', (node) => !isReady(node));
    for (const value of ['missed', 'offline']) await edit(value);
    agent.link.restore();
    await holds('offline');
    await fleet.remove('configmaps', name);
    await holds('offline');
    await fleet.create('configmaps', name, { data: { a: 'recreated', b: '' } });
    await holds('recreated');
    await edit('edited');
    await holds('edited');
    await fleet.patch('configmaps', name, { data: { a: null } });
    await fleet.shows(name, `ls ${V}/`, 'b\n');
    assert.is((await fleet.get('pods', name)).status.containerStatuses[0].restartCount, 0);
  });

  test(`${runtime}: a Secret's files change together, and are never missing or partial`, async () => {
    const name = `${runtime}-atomic`;
    const version = (word: string) => ({ stringData: { a: word, b: word } });
    await fleet.create('secrets', name, version('v0'));
    // A version's directory may go while it is read; its files never differ.
    const script = `echo begun; while read -r a <${V}/a; [ "$a" != last ]; do case $a in v?) ;; *) echo "partial $a";; esac
      (cd -P ${V}/..data && set -- $(cat a; echo; cat b) && [ $# = 2 ] && [ $1 != $2 ] && echo torn) 2>/dev/null; done; true`;
    await run(name, { secret: { secretName: name } }, script);
    for (const word of ['v1', 'v2', 'v3', 'v4']) {
      await fleet.patch('secrets', name, version(word));
      await fleet.shows(name, `cat ${V}/b`, word);
    }
    await fleet.patch('secrets', name, version('last'));
    assert.is(await fleet.outputOf(name), 'begun\n');
  });

  test(`${runtime}: items choose keys, paths and modes, and a missing key holds the pod unless it is optional`, async () => {
    const name = `${runtime}-items`;
    await fleet.create('configmaps', name, { data: { run: 'echo ran', unused: 'x' } });
    const items = [
      { key: 'run', path: 'bin/run', mode: 0o555 },
      { key: 'later', path: 'later' },
    ];
    const script = `cd ${V}; ls; stat -Lc %a bin/run; sh bin/run`;
    await run(`${name}-optional`, { configMap: { name, items, optional: true } }, script);
    await run(name, { configMap: { name, items } }, script);
    assert.is(await fleet.outputOf(`${name}-optional`), 'bin\n555\nran\n');
    assert.match(
      (await fleet.waitsWith(name, 'ContainerCreating')).message,
      /volume "v" : .* has no key later/,
    );
    await fleet.event(name, 'FailedMount');
    await fleet.patch('configmaps', name, { data: { later: '' } });
    assert.is(await fleet.outputOf(name), 'bin\nlater\n555\nran\n');
  });

  test(`${runtime}: the downward API follows labels`, async () => {
    const name = `${runtime}-labels`;
    await run(
      name,
      { downwardAPI: { items: [{ path: 'labels', fieldRef: { fieldPath: 'metadata.labels' } }] } },
      IDLE,
    );
    await fleet.podPhase(name, 'Running');
    await fleet.kubectl(['label', 'pod', name, 'site=north']);
    await fleet.shows(name, `cat ${V}/labels`, 'site="north"');
  });

  test(`${runtime}: an emptyDir in memory is shared, and holds no more than its limit`, async () => {
    const name = `${runtime}-memory`;
    const fill = container(`head -c 2000000 /dev/zero >${V}/big; true`, { name: 'fill', ...mounted() });
    const measure = container(`stat -fc %T ${V}/; wc -c <${V}/big`, mounted());
    await fleet.runPod(name, 'box', '', {
      ...withVolume({ emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }, measure),
      initContainers: [fill],
    });
    assert.is(await fleet.outputOf(name), 'tmpfs\n1048576\n');
  });

  test(`${runtime}: a subPath keeps its files through changes, and a restart brings the new ones`, async () => {
    const name = `${runtime}-part`;
    const items = [{ key: 'a', path: 'dir/deep/a' }];
    const labels = { items: [{ path: 'dir/deep/a', fieldRef: { fieldPath: "metadata.labels['a']" } }] };
    const sources = {
      map: { configMap: { name, items } },
      secret: { secret: { secretName: name, items } },
      projected: { projected: { sources: [{ configMap: { name, items } }] } },
      downward: { downwardAPI: labels },
    };
    const volumes = Object.entries(sources).map(([volume, source]) => ({ name: volume, ...source }));
    const volumeMounts = volumes.flatMap((volume) => [
      { name: volume.name, mountPath: `/whole/${volume.name}` },
      { name: volume.name, mountPath: `/dir/${volume.name}`, subPath: 'dir' },
      { name: volume.name, mountPath: `/file/${volume.name}`, subPath: 'dir/deep/a' },
    ]);
    const all = (pattern: string, value: string) =>
      fleet.shows(name, `cat $MOTELET_VOLUMES/${pattern}`, value.repeat(4));
    await fleet.create('configmaps', name, { data: { a: 'old' } });
    await fleet.create('secrets', name, { stringData: { a: 'old' } });
    await fleet.create('pods', name, {
      metadata: { labels: { a: 'old' } },
      spec: {
        nodeName: 'box',
        automountServiceAccountToken: false,
        volumes,
        containers: [container('until rm stop 2>/dev/null; do sleep 0.2; done', { volumeMounts })],
      },
    });
    await all('dir/*/deep/a', 'old');
    await fleet.patch('configmaps', name, { data: { a: 'new' } });
    await fleet.patch('secrets', name, { stringData: { a: 'new' } });
    await fleet.patch('pods', name, { metadata: { labels: { a: 'new' } } });
    await all('whole/*/dir/deep/a', 'new');
    await all('dir/*/deep/a', 'old');
    await all('file/*', 'old');
    await fleet.kubectl(['exec', name, '--', 'touch', 'stop']);
    await all('dir/*/deep/a', 'new');
  });

  test(`${runtime}: a subPath cannot leave its volume, by a link or by a variable`, async () => {
    const outside = sharedDirectory();
    const plant = container(`ln -s ${outside} ${V}/link`, { name: 'plant', ...mounted() });
    const ways = {
      link: { subPath: 'link' },
      below: { subPath: 'link/made' },
      variable: { subPathExpr: '$(UP)' },
    };
    for (const [way, mount] of Object.entries(ways)) {
      const escape = container(`touch ${V}/out`, {
        ...mounted(mount),
        env: [{ name: 'UP', value: '../..' }],
      });
      await fleet.runPod(`${runtime}-${way}`, 'box', '', {
        ...withVolume({ emptyDir: {} }, escape),
        initContainers: [plant],
      });
    }
    for (const way of Object.keys(ways))
      assert.match(
        (await fleet.waitsWith(`${runtime}-${way}`, 'CreateContainerConfigError')).message,
        'leaves the volume',
      );
    assert.equal(readdirSync(outside), []);
  });

  test(`${runtime}: a hostPath is checked against its type, and keeps its files when the pod goes`, async () => {
    const name = `${runtime}-host`;
    const path = join(sharedDirectory(), 'made');
    await run(`${name}-strict`, { hostPath: { path, type: 'File' } }, 'true');
    assert.match(
      (await fleet.waitsWith(`${name}-strict`, 'ContainerCreating')).message,
      `${path} is not a file`,
    );
    await run(name, { hostPath: { path, type: 'DirectoryOrCreate' } }, `echo kept >${V}/file`, {
      subPath: 'part',
    });
    await fleet.podPhase(name, 'Succeeded');
    await fleet.kubectl(['delete', 'pod', name]);
    assert.is(readFileSync(join(path, 'part/file'), 'utf8'), 'kept\n');
  });

  test(`${runtime}: a volume of another type is named in the status`, async () => {
    await run(`${runtime}-nfs`, { nfs: { server: 'nfs.example', path: '/' } }, 'true');
    const { status } = await fleet.when('pods', `${runtime}-nfs`, (pod) => pod.status.reason);
    assert.equal(
      [status.reason, status.message],
      ['UnsupportedVolume', 'a device cannot mount volume "v", of type nfs'],
    );
  });
}

test('a process cannot have the agent create a path that its own user could not', async () => {
  const path = join(scratchDirectory(), 'forbidden');
  await fleet.runPod(
    'creator',
    'box',
    '',
    withVolume({ hostPath: { path, type: 'FileOrCreate' } }, hostContainer('true', mounted())),
  );
  assert.match((await fleet.waitsWith('creator', 'ContainerCreating')).message, /Permission denied/);
  assert.not(existsSync(path));
});

test("a mount path cannot smuggle options into the engine's mount", async () => {
  await fleet.runPod(
    'smuggler',
    'box',
    '',
    withVolume({ emptyDir: {} }, busybox('true', mounted({ mountPath: '/v,source=/etc' }))),
  );
  assert.match((await fleet.waitsWith('smuggler', 'CreateContainerConfigError')).message, 'comma');
});

test('volumes can be mounted inside a ConfigMap, and stay through its changes', async () => {
  await fleet.create('configmaps', 'outer', { data: { a: 'one' } });
  await fleet.create('secrets', 'inner', { stringData: { key: 'two' } });
  const volumes = [
    { name: 'v', configMap: { name: 'outer' } },
    { name: 'secret', secret: { secretName: 'inner' } },
    { name: 'cache', emptyDir: {} },
  ];
  const volumeMounts = [
    { name: 'v', mountPath: '/v' },
    { name: 'secret', mountPath: '/v/tls/key', subPath: 'key' },
    { name: 'cache', mountPath: '/v/cache' },
    { name: 'v', mountPath: '/absent', subPath: 'absent' },
  ];
  await fleet.runPod('nested', 'box', '', {
    volumes,
    containers: [busybox(`printf three >/v/cache/c; ${IDLE}`, { volumeMounts })],
  });
  await fleet.shows('nested', 'cat /v/a /v/tls/key /v/cache/c; ls /absent', 'onetwothree');
  await fleet.patch('configmaps', 'outer', { data: { a: 'new' } });
  await fleet.shows('nested', 'cat /v/a /v/tls/key /v/cache/c', 'newtwothree');
});

async function claim(name: string, source: object, node = 'box') {
  const common = { accessModes: ['ReadWriteOnce'], storageClassName: name };
  const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }];
  const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions }] } };
  await fleet.create('persistentvolumes', name, {
    spec: { ...common, capacity: { storage: '1Gi' }, nodeAffinity, ...source },
  });
  await fleet.when('persistentvolumes', name, ({ status }) => status.phase === 'Available');
  await fleet.create('persistentvolumeclaims', name, {
    spec: { ...common, volumeName: name, resources: { requests: { storage: '1Gi' } } },
  });
  // After a conflict, the controller manager tries again only every 15 s.
  await fleet.when('persistentvolumeclaims', name, ({ status }) => status.phase === 'Bound', 50_000);
  return { persistentVolumeClaim: { claimName: name } };
}

test('a local PersistentVolume draws its pods to the device, is given to their group, and outlives them', async () => {
  const path = scratchDirectory();
  writeFileSync(join(path, 'count'), '');
  const volume = await claim('data', { local: { path } });
  for (const expected of ['1\n', '2\n']) {
    const spec = withVolume(volume, busybox('echo >>/v/count; wc -l </v/count', mounted()));
    const securityContext = { runAsUser: 1000, fsGroup: 2000 };
    await fleet.runPod('writer', '', '', { ...spec, securityContext, runtimeClassName: 'motelet-default' });
    await fleet.podPhase('writer', 'Succeeded', 45_000);
    assert.is(await fleet.outputOf('writer'), expected);
    await fleet.kubectl(['delete', 'pod', 'writer']);
  }
});

test("a process's fsGroup is given a local volume only where the owner allows host-path", async (context) => {
  fleet.startAgent(context, await fleet.addDevice('wary'), ['--allow=host']);
  const outputs = [];
  for (const node of ['box', 'wary']) {
    const name = `grouped-${node}`;
    const volume = await claim(name, { local: { path: scratchDirectory() } }, node);
    const container = hostContainer(`touch ${V}/file 2>/dev/null && stat -c %g ${V}/file`, mounted());
    await fleet.runPod(name, node, '', {
      ...withVolume(volume, container),
      securityContext: { fsGroup: 4444 },
    });
    await fleet.when('pods', name, ({ status }) => /Succeeded|Failed/.test(status.phase));
    outputs.push((await fleet.kubectl(['logs', name])).stdout);
  }
  assert.equal(outputs, ['4444\n', '']);
  await fleet.event('grouped-wary', 'FsGroupNotApplied');
});

test('the example of a local volume runs', async () => {
  const path = scratchDirectory();
  const ours = `s|/srv/readings|${path}|; s|\\[pi-1]|[box]|; s|busybox:1.37|${BUSYBOX}|`;
  const { stdout: input } = await promisify(execFile)('sed', [ours, 'deploy/examples/local-volume.yaml']);
  await fleet.plane.kubectl(['apply', '-f', '-'], { input });
  await fleet.podPhase('recorder', 'Succeeded', 55_000);
  assert.is(await fleet.outputOf('recorder'), readFileSync(join(path, 'log'), 'utf8'));
});

test('the modes that an init container gives a local volume stand', async () => {
  const spec = withVolume(
    await claim('keys', { local: { path: scratchDirectory() } }),
    busybox('stat -c %a /v/key', mounted()),
  );
  const initContainers = [
    busybox('touch /v/key; chmod 600 /v/key; chmod 700 /v', { name: 'init', ...mounted() }),
  ];
  await fleet.runPod('keys', 'box', '', { ...spec, initContainers, securityContext: { fsGroup: 2000 } });
  await fleet.podPhase('keys', 'Succeeded', 45_000);
  assert.is(await fleet.outputOf('keys'), '600\n');
});

test('a PersistentVolume of another type or on another node is named in the status', async () => {
  const cases = [
    ['remote', { nfs: { server: 'nfs.example', path: '/' } }, 'box', 'of type nfs'],
    ['elsewhere', { local: { path: '/tmp' } }, 'other', 'is on another node'],
  ] as const;
  for (const [name, source, node, message] of cases) {
    const says = (text: string) =>
      fleet.when('pods', name, ({ status }) =>
        status.containerStatuses?.[0].state.waiting.message?.includes(text),
      );
    await fleet.runPod(
      name,
      'box',
      '',
      withVolume({ persistentVolumeClaim: { claimName: name } }, busybox('true', mounted())),
    );
    await says('not found');
    await claim(name, source, node);
    await says(message);
  }
});

test('an edit of one key does not send the rest of a large ConfigMap again', async () => {
  await fleet.create('configmaps', 'large', {
    data: { big: randomBytes(250_000).toString('hex'), small: 'aaaa' },
  });
  await fleet.runPod(
    'large',
    'box',
    '',
    withVolume({ configMap: { name: 'large' } }, busybox(IDLE, mounted())),
  );
  await fleet.shows('large', 'wc -c </v/big', '500000\n');
  const before = agent.link.bytes.down;
  await fleet.patch('configmaps', 'large', { data: { small: 'bbbb' } });
  await fleet.shows('large', 'cat /v/small; wc -c </v/big', 'bbbb500000\n');
  await fleet.patch('configmaps', 'large', { data: { small: 'of another length' } });
  await fleet.shows('large', 'cat /v/small; wc -c </v/big', 'of another length500000\n');
  assert.ok(agent.link.bytes.down - before < 20_000, `${agent.link.bytes.down - before} bytes`);
});

test.run();
