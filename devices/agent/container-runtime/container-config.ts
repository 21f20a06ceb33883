import { realpathSync, statSync } from 'node:fs';
import { toNumber, wire } from '../../../src/protocol/envelope.ts';
import type { Image } from '../engine/images.ts';
import { CannotStart, deviceVariables } from '../pods/runtime.ts';
import { logConfig } from './engine-log.ts';

const CPU_PERIOD_US = 100_000;
const PROPAGATIONS = { 0: undefined, 1: 'rslave', 2: 'rshared' };
/** Podman makes these writable on a read-only root. */
const PODMAN_SCRATCH = ['/run', '/tmp', '/var/tmp'];

export interface Bind {
  source: string;
  target: string;
  readOnly?: boolean;
  propagation?: wire.Mount.Propagation;
}

/** A part of the body of the engine's call to create a container. */
export interface Config {
  HostConfig?: Record<string, unknown>;
  Labels?: Record<string, string>;
  [field: string]: unknown;
}

export interface Setting {
  pod: wire.PodSpec;
  container: wire.ContainerSpec;
  image: Image;
  binds: Bind[];
  deviceFiles: string[];
  /** How it gets the pod's network and other namespaces. */
  namespaces: Config;
  /** The container's, less those that the device has no means for. */
  limits: wire.ImageRun.$Properties;
  isPodman: boolean;
}

function userOf({ pod, container, image }: Setting): string {
  const { uid, gid, runAsNonRoot, name } = container;
  const [imageUser = '', imageGroup] = (image.Config?.User ?? '').split(':');
  const where = `(pod: "${pod.name}_${pod.namespace}(${pod.uid})", container: ${name})`;
  if (runAsNonRoot && uid == null) {
    if (Number(imageUser) === 0)
      throw new CannotStart(`container has runAsNonRoot and image will run as root ${where}`);
    if (!/^\d+$/.test(imageUser)) {
      throw new CannotStart(
        `container has runAsNonRoot and image has non-numeric user (${imageUser}), cannot verify user is non-root ${where}`,
      );
    }
  }
  const group = gid ?? (uid == null ? imageGroup : undefined);
  return `${uid ?? (imageUser || 0)}${group === undefined ? '' : `:${group}`}`;
}

function commandOf({ container: { command, oci }, image: { Config } }: Setting): string[] {
  const args = oci?.args ?? [];
  if (command.length > 0) return [...command, ...args];
  const argv = [...(Config?.Entrypoint ?? []), ...(args.length > 0 ? args : (Config?.Cmd ?? []))];
  if (argv.length === 0) throw new Error('no command specified');
  return argv;
}

function mountOf({ source, target, readOnly, propagation = 0 }: Bind): object {
  // Podman joins a mount's fields into one line of CSV and parses that again.
  const odd = [source, target].find((path) => /[,"\r\n]/.test(path));
  if (odd)
    throw new CannotStart(`a mounted path cannot have a comma, a double quote or a line break: ${odd}`);
  const Propagation = PROPAGATIONS[propagation];
  const Target = target.startsWith('/') ? target : `/${target}`;
  return {
    Type: 'bind',
    Source: source,
    Target,
    ReadOnly: readOnly,
    BindOptions: Propagation && { Propagation },
  };
}

/** Podman joins these fields with colons, which the names in /dev/serial/by-path have, so those go by their real name. */
function deviceOf(file: string): object {
  const PathOnHost = realpathSync(file);
  return { PathOnHost, PathInContainer: pathInContainer(file), CgroupPermissions: 'rw' };
}

function pathInContainer(file: string): string {
  return file.includes(':') ? realpathSync(file) : file;
}

function limitsOf({
  memoryLimitBytes,
  cpuLimitMillis,
  cpuRequestMillis = 0,
}: wire.ImageRun.$Properties): object {
  const memory = toNumber(memoryLimitBytes);
  return {
    ...(memory > 0 && { Memory: memory, MemorySwap: memory }),
    ...(cpuLimitMillis && { CpuPeriod: CPU_PERIOD_US, CpuQuota: Math.max(1000, cpuLimitMillis * 100) }),
    CpuShares: Math.min(Math.max(2, Math.floor(cpuRequestMillis * 1.024)), 262_144),
  };
}

function confinementOf({ pod: { sandbox }, container, binds, deviceFiles, isPodman }: Setting): object {
  const { oci, privileged } = container;
  const options = {
    'no-new-privileges': oci.noNewPrivileges,
    'seccomp=unconfined': oci.withoutSeccomp,
    'apparmor=unconfined': oci.withoutApparmor,
  };
  const scratch = PODMAN_SCRATCH.filter(
    (path) => !binds.some(({ target }) => `${path}/`.startsWith(target.replace(/\/*$/, '/'))),
  );
  return {
    Privileged: privileged,
    CapAdd: oci.addCapabilities,
    CapDrop: oci.dropCapabilities,
    SecurityOpt: Object.entries(options).flatMap(([option, isSet]) => (isSet ? option : [])),
    // A device file's group, such as dialout or video, lets a user other than root open it.
    GroupAdd: [
      sandbox.fsGroup ?? [],
      sandbox.groups,
      deviceFiles.map((file) => statSync(file).gid).filter(Boolean),
    ]
      .flat()
      .map(String),
    Devices: deviceFiles.map(deviceOf),
    ReadonlyRootfs: oci.readOnlyRoot,
    Tmpfs: oci.readOnlyRoot && isPodman ? Object.fromEntries(scratch.map((path) => [path, 'ro'])) : undefined,
  };
}

/** What the engine is asked to create for one run of a container. Throws if the pod and the image do not fit. */
export function containerConfig(setting: Setting): Config {
  const { pod, container, image, binds, namespaces, isPodman } = setting;
  return {
    ...namespaces,
    Image: image.Id,
    User: userOf(setting),
    Entrypoint: commandOf(setting),
    Cmd: [],
    Env: Object.entries({
      ...deviceVariables(setting.deviceFiles.map(pathInContainer)),
      ...container.env,
    }).map(([name, value]) => `${name}=${value}`),
    WorkingDir: container.workingDir,
    Tty: container.tty,
    OpenStdin: container.stdin,
    StdinOnce: container.stdinOnce,
    Healthcheck: { Test: ['NONE'] },
    Labels: { 'dev.motelet.name': `${pod.namespace}/${pod.name}/${container.name}` },
    HostConfig: {
      ...namespaces.HostConfig,
      ...limitsOf(setting.limits),
      ...confinementOf(setting),
      Mounts: binds.map(mountOf),
      // It is read only for what came while no agent ran.
      LogConfig: logConfig(isPodman),
    },
  };
}
