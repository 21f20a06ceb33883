import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH, notAllowed } from '../../../src/protocol/vocabulary.ts';
import { CannotStart, deviceVariables, type Start } from '../pods/runtime.ts';
import { hostsFile, rewrite } from '../services/hosts-file.ts';
import { isRoot } from '../../system/system-program.ts';
import type { Identities, Identity } from './identities.ts';
import { deviceHas } from './launch-tools.ts';
import type { Setting } from './launcher.ts';
import { realPaths } from './paths.ts';
import type { ProcessVolumes, Provision } from './process-volumes.ts';
import type { Access } from './read-only.ts';
import { CONTAINER_MARK } from './supervisor.ts';
import { agentsUser, allowsAnyFile, sharedUser, type AccountRules } from './user.ts';
import type { Workspace } from './workspace.ts';

export interface Prepared {
  setting: Setting;
  messageFile: string;
}

interface Context {
  pod: wire.PodSpec;
  workspace: Workspace;
  /** It has no user of its own, and is not confined. */
  isFirstVersion: boolean;
  deviceFiles: string[];
  rules: AccountRules;
  identities: Identities;
}

const hasFiles = ({ volumes }: wire.PodSpec): boolean => volumes.some(({ files }) => files);

async function userOf({ container, note }: Start, context: Context): Promise<Identity & Provision> {
  const { pod, workspace, isFirstVersion, rules, identities } = context;
  if (isFirstVersion) return isRoot() ? sharedUser(container, rules) : agentsUser(container);
  const identity = await identities.ofContainer(pod, container, workspace, (message) =>
    note('Warning', 'FilesNotGiven', message),
  );
  // Root could undo the mount, and in a namespace what it mounts itself would not reach the device.
  const wantsMount = identity.uid !== 0 || container.mounts.some(({ readOnly }) => readOnly);
  return {
    ...identity,
    files: !hasFiles(pod) || (wantsMount && (await deviceHas('namespaces'))) ? undefined : 'protected',
    fsGroup: pod.fsGroup ?? undefined,
    // A PersistentVolume can have any path, such as /etc.
    mayRegroup: !isRoot() || allowsAnyFile(rules),
  };
}

function warnOfFsGroup({ pod }: Context, { fsGroup, mayRegroup }: Provision, { note }: Start): void {
  if (fsGroup === undefined || mayRegroup) return;
  const paths = realPaths(
    pod.volumes.flatMap(({ hostPath }) => (hostPath?.persistent && hostPath.path) || []),
  );
  const path = paths.find((each) => statSync(each).gid !== fsGroup);
  if (path)
    note('Warning', 'FsGroupNotApplied', notAllowed(`giving ${path} to the pod's fsGroup`, 'host-path'));
}

/** Resolves to the pod's own hosts file, if it has names and can have one. */
async function provideNames({ pod, workspace }: Context, { note }: Start): Promise<string | undefined> {
  if (pod.services.length + pod.hostAliases.length === 0) return undefined;
  rewrite(workspace.hostsFile, hostsFile(pod));
  if (isRoot() && (await deviceHas('namespaces'))) return workspace.hostsFile;
  const message =
    'Names of Services and hostAliases do not resolve: that takes a root agent, unshare and nsenter';
  note('Warning', 'NamesUnavailable', message);
  return undefined;
}

/** `mounted` is what its volume mounts ask for. */
function accessOf(
  { confinement }: wire.ContainerSpec,
  mounted: Access,
  files: string[],
  { root }: Workspace,
): Access {
  const readOnly = realPaths([...mounted.readOnly, ...(confinement?.readOnlyRoot ? ['/'] : [])]);
  const writable = realPaths(mounted.writable);
  const both = readOnly.find((path) => writable.includes(path));
  if (both) throw new CannotStart(`a process cannot have ${both} both read-only and writable`);
  return { readOnly: [...readOnly, ...files], writable: [...writable, root, '/dev', '/proc'] };
}

function filesToProtect({ pod }: Context, { files }: Provision, volumes: ProcessVolumes): string[] {
  return hasFiles(pod) && !files ? volumes.fileDirectories() : [];
}

/** Makes ready all that a container's processes need, short of their namespaces. May be repeated. */
export async function prepare(start: Start, context: Context): Promise<Prepared> {
  const { container } = start;
  const { pod, workspace, isFirstVersion, deviceFiles } = context;
  const user = await userOf(start, context);
  const home = workspace.privateDirectory('work', user);
  const cwd = resolve(home, container.workingDir);
  const messageFile = container.terminationMessagePath
    ? resolve(cwd, container.terminationMessagePath)
    : workspace.messageFile(container.name, user);
  const volumes = workspace.volumesOf(pod, container, user);
  const { root, ...mounted } = await volumes.provide();
  warnOfFsGroup(context, user, start);
  const env = {
    PATH: DEFAULT_PATH,
    HOME: home,
    ...(!isFirstVersion && { TMPDIR: workspace.privateDirectory('tmp', user) }),
    MOTELET_TERMINATION_LOG: messageFile,
    ...(root && { MOTELET_VOLUMES: root }),
    ...deviceVariables(deviceFiles),
    ...(container.tty && { TERM: 'xterm' }),
    ...container.env,
    [CONTAINER_MARK]: `${pod.uid}/${container.name}`,
  };
  const confined = !isFirstVersion && {
    ...accessOf(container, mounted, filesToProtect(context, user, volumes), workspace),
    confinement: container.confinement ?? undefined,
  };
  return {
    setting: { env, cwd, ...user, ...confined, hostsFile: await provideNames(context, start) },
    messageFile,
  };
}
