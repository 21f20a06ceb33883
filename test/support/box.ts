// A Linux box with a real Podman and a real registry, in a network of its own that leads only to the gateway.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EngineClient } from '../../devices/agent/engine/client.ts';
import { signalProcess } from '../../devices/system/process-table.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { startChild, type Child } from '../../src/dev/child.ts';
import { processesBeside } from './machine.ts';
import { run } from './motelet.ts';
import { GATEWAY_ADDRESS, hasOwnNetwork } from './own-network.ts';
import { requirePrograms } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

export type Box = Awaited<ReturnType<typeof startBox>>;

/** Every box has this image from the start. */
export const BUSYBOX = 'localhost/busybox:1';
export const REGISTRY = 'localhost:5000';
/** This one lets in only REGISTRY_LOGIN. */
export const PRIVATE_REGISTRY = 'localhost:5001';
export const REGISTRY_LOGIN = { username: 'puller', password: 'open-sesame' };
const REGISTRY_LOGIN_BCRYPT = '$2y$04$moteletmoteletmoteletuxZ6RjCRd9CTNSX7XJzA/k8hpjw1dVKW';

let boxes = 0;

const output = (program: string, ...args: string[]) =>
  execFileSync(program, args, { encoding: 'utf8' }).trim();

/** Call it before anything that needs the network of `own-network.ts`. */
export function requireBoxes() {
  requirePrograms('podman', 'runc', 'docker-registry', 'busybox', 'iptables', 'nsenter');
  if (!hasOwnNetwork)
    throw new MissingProgramError('it takes root, unshare and ip to give Podman a network of its own');
  if (spawnSync('ldd', [output('sh', '-c', 'command -v busybox')]).status === 0)
    throw new MissingProgramError('install a static busybox');
}

function configure(directory: string) {
  const files = {
    CONTAINERS_CONF: `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
# Beside the containers, Podman's helpers would outweigh them 1024 to 2, and probes would time out on a busy machine.
cgroups = "no-conmon"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
exit_command_delay = 10
[network]
network_config_dir = "${directory}/networks"`,
    CONTAINERS_STORAGE_CONF: `[storage]
driver = "overlay"
graphroot = "${directory}/disk/storage"
runroot = "/run/containers/storage"`,
    CONTAINERS_REGISTRIES_CONF: [REGISTRY, PRIVATE_REGISTRY]
      .map((location) => `[[registry]]\nlocation = "${location}"\ninsecure = true`)
      .join('\n'),
  };
  for (const name of ['networks', 'disk']) mkdirSync(join(directory, name));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return Object.keys(files).map((name) => `${name}=${join(directory, name)}`);
}

function busyboxTree() {
  const root = scratchDirectory();
  for (const name of ['bin', 'etc', 'tmp', 'root']) mkdirSync(join(root, name));
  cpSync(output('sh', '-c', 'command -v busybox'), join(root, 'bin/busybox'), { dereference: true });
  for (const applet of output('busybox', '--list').split('\n'))
    if (applet !== 'busybox') symlinkSync('busybox', join(root, 'bin', applet));
  writeFileSync(
    join(root, 'etc/passwd'),
    'root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n',
  );
  writeFileSync(join(root, 'etc/group'), 'root:x:0:\nnogroup:x:65534:\n');
  output('sh', '-c', `chmod -R a+rX ${root} && chmod 1777 ${root}/tmp`);
  return root;
}

/** With `diskMib`, its images lie on a disk of that size, which is `disk` inside it. */
export async function startBox({ defer }: Context, { diskMib = 0 } = {}) {
  requireBoxes();
  const directory = scratchDirectory();
  const index = ++boxes;
  const children: Child[] = [];
  const child = (name: string, [command, ...args]: string[]) => {
    const started = startChild({ name, command: command!, args, logFile: join(directory, `${name}.log`) });
    children.push(started);
    return started;
  };
  const settings = configure(directory);
  /** A command behind these words runs on the box. */
  const enter: string[] = [];
  let holder: Child;
  let boots = 0;
  const shell = async (script: string, input?: Buffer) => {
    const { code, stdout, stderr } = await run(enter[0]!, [...enter.slice(1), 'sh', '-ec', script], {
      input,
    });
    if (code !== 0) throw new Error(`${script}: ${stderr}`);
    return stdout;
  };
  const [router, address] = [1, 2].map((host) => `10.201.${index}.${host}`) as [string, string];

  async function boot() {
    holder = child('box', ['unshare', '--net', '--mount', 'sleep', 'infinity']);
    await until('its namespaces', () => readlinkSync(`/proc/${holder.pid}/exe`).endsWith('/sleep'));
    enter.splice(
      0,
      Infinity,
      'nsenter',
      `--target=${holder.pid}`,
      '--net',
      '--mount',
      'env',
      `--chdir=${directory}`,
      ...settings,
    );
    output(
      'ip',
      'link',
      'add',
      `box${index}`,
      'up',
      'type',
      'veth',
      'peer',
      'uplink',
      'netns',
      String(holder.pid),
    );
    output('ip', 'address', 'add', `${router}/24`, 'dev', `box${index}`);
    await shell(`ip link set lo up; ip link set uplink up; ip address add ${address}/24 dev uplink
      ip route add ${GATEWAY_ADDRESS} via ${router}
      mount --make-rshared /; mount -t tmpfs run /run; mount -t tmpfs shm /dev/shm
      echo boot-${++boots} >/run/boot-id; mount --bind /run/boot-id /proc/sys/kernel/random/boot_id
      ${diskMib ? `mount -t tmpfs -o size=${diskMib}m disk disk` : ''}`);
  }

  /** Kills all on the box at once, the agent too, and starts it again with only its disk and its engine. */
  async function cutPower() {
    const onBox = [holder.pid, ...processesBeside(holder.pid)];
    output('ip', 'link', 'delete', `box${index}`);
    for (const signal of ['SIGSTOP', 'SIGKILL'] as const) for (const pid of onBox) signalProcess(pid, signal);
    await Promise.all([holder.exited, engine.exited]);
    await boot();
    await startEngine();
  }

  const socket = join(directory, 'podman.sock');
  const client = new EngineClient([socket]);
  let engine: Child;
  async function startEngine() {
    engine = child('podman', [...enter, 'podman', 'system', 'service', '--time=0', `unix://${socket}`]);
    await until('Podman to answer', () => client.ping().then(() => true));
  }
  const tree = busyboxTree();

  /** Adds a busybox image. `changes` are Dockerfile lines; `files` are added to it. */
  async function addImage(
    name: string,
    changes = ['CMD ["sh"]'],
    files: Record<string, string | Buffer> = {},
  ) {
    const extra = scratchDirectory();
    for (const [file, content] of Object.entries(files)) writeFileSync(join(extra, file), content);
    const more = Object.keys(files).map((file) => `-C ${extra} ${file}`);
    const flags = changes.map((change) => `--change '${change}'`);
    await shell(`tar -c -C ${tree} . ${more.join(' ')} | podman import -q ${flags.join(' ')} - ${name}`);
  }

  /** Starts REGISTRY or PRIVATE_REGISTRY. */
  async function startRegistry(host: string) {
    const name = `registry-${host.split(':')[1]}`;
    writeFileSync(join(directory, 'htpasswd'), `${REGISTRY_LOGIN.username}:${REGISTRY_LOGIN_BCRYPT}\n`);
    const config = {
      version: '0.1',
      storage: { filesystem: { rootdirectory: join(directory, name) } },
      http: { addr: host.replace('localhost', '127.0.0.1') },
      auth:
        host === PRIVATE_REGISTRY
          ? { htpasswd: { realm: 'test', path: join(directory, 'htpasswd') } }
          : undefined,
    };
    writeFileSync(join(directory, `${name}.yml`), JSON.stringify(config));
    const registry = child(name, [...enter, 'docker-registry', 'serve', `${name}.yml`]);
    await until('the registry to listen', () => shell(`ss -Hltn sport ${host.split(':')[1]}`));
    return registry;
  }

  /** Like `addImage`, but the image ends up only in the registry that its name begins with. */
  async function publish(...[name, ...rest]: Parameters<typeof addImage>) {
    await addImage(name, ...rest);
    const { username, password } = REGISTRY_LOGIN;
    await shell(`podman push -q --creds ${username}:${password} ${name}; podman rmi ${name}`);
  }

  await boot();
  // Leaves no cgroup behind.
  defer(async () => {
    await shell('podman rm --all --force --time 0 --depend').catch(() => {});
    for (const each of children) await each.stop(1000);
  });
  await addImage(BUSYBOX);
  await startEngine();
  return {
    directory,
    address,
    socket,
    client,
    enter,
    /** Runs a script as root on the box, and resolves to its output. */
    shell,
    addImage,
    startRegistry,
    publish,
    startEngine,
    cutPower,
    signalAll: (signal: NodeJS.Signals) =>
      processesBeside(holder.pid).forEach((pid) => signalProcess(pid, signal)),
    /** The containers run on. */
    stopEngine() {
      process.kill(engine.pid, 'SIGKILL');
      return engine.exited;
    },
  };
}
