import { passwordHashesIn } from '../identity/credentials.ts';
import { recordFor } from '../identity/device-record.ts';
import { matchingHash } from '../identity/passwords.ts';
import type { KubeClient } from '../kube/client.ts';
import { nodeNameOf, ownerOf } from '../kube/device-nodes.ts';
import { BAD_REQUEST, CONFLICT, FORBIDDEN, hasStatus, ignoring, INVALID, NOT_FOUND } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import { keyOf, type Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { hasCredentials, type EdgeDevice } from '../resources/edge-device.ts';
import { inBatches } from './batches.ts';
import { RESOURCES, type DeviceEntry, type Entry } from './entry.ts';
import type { Findings } from '../input/findings.ts';
import type { ImportFile } from './read-entries.ts';
import { takeStep, type Step, type Stored } from './step.ts';
import { explain } from '../kube/explain-error.ts';

const collectionOf = ({ kind, metadata: { namespace } }: Entry): string =>
  pathOf(RESOURCES[kind], { namespace });

/** By kind and key, the objects in the file's namespaces. */
async function storedObjects(client: KubeClient, entries: Entry[]): Promise<Map<string, Stored>> {
  const stored = new Map<string, Stored>();
  for (const path of new Set(entries.map(collectionOf))) {
    for (const object of (await listAll<Stored>(client, { path })).items)
      stored.set(`${object.kind} ${keyOf(object)}`, object);
  }
  return stored;
}

function checkTopics(devices: DeviceEntry[], stored: Stored[], findings: Findings): void {
  const storedDevices = stored.filter(({ kind }) => kind === 'EdgeDevice') as EdgeDevice[];
  const holders = new Map(
    storedDevices.map((device) => [
      device.status?.topicNamespace ?? device.spec.connectivity.mqtt.topicNamespace,
      keyOf(device),
    ]),
  );
  for (const device of devices) {
    const topics = device.spec.connectivity?.mqtt?.topicNamespace;
    const holder = topics && holders.get(topics);
    if (holder && holder !== keyOf(device))
      findings.refuse(device.line, `${holder} has the topic namespace "${topics}"`);
  }
}

/** Only a warning, since aranya's own Nodes have these names until it is switched off. */
async function checkNodeNames(client: KubeClient, devices: DeviceEntry[], findings: Findings): Promise<void> {
  const nodes = await ignoring(
    [FORBIDDEN],
    listAll<Node>(client, { path: pathOf('nodes') }, (node) => ({ ...node, status: {} })),
  );
  const owners = new Map(nodes?.items.map((node) => [node.metadata.name, ownerOf(node)]));
  for (const device of devices) {
    const name = nodeNameOf(device);
    if (owners.has(name) && owners.get(name) !== keyOf(device))
      findings.warn(
        device.line,
        'name',
        'another Node has this name; the device gets no Node until that one is deleted',
      );
  }
}

async function checkCredentials(
  { line, password }: DeviceEntry,
  device: EdgeDevice,
  findings: Findings,
): Promise<void> {
  const advice = 'set one with motelet device rotate-password';
  if (
    password &&
    !(await matchingHash(Buffer.from(password), passwordHashesIn(recordFor(device, undefined).accepted)))
  )
    findings.leaveOut(line, 'password', `a device that exists keeps its credentials; ${advice}`);
  else if (!hasCredentials(device))
    findings.warn(line, 'name', `the device exists, and has no password or key; ${advice}`);
}

async function rehearse(client: KubeClient, step: Step, findings: Findings): Promise<void> {
  const { entry, stored } = step;
  if (stored?.metadata.deletionTimestamp)
    return findings.refuse(entry.line, `${keyOf(entry)} is being deleted; try again when it is gone`);
  if (stored && entry.kind === 'EdgeDevice') await checkCredentials(entry, stored as EdgeDevice, findings);
  if (stored && entry.kind === 'Peripheral' && stored.spec.deviceName !== entry.spec.deviceName)
    return findings.refuse(
      entry.line,
      `the Peripheral ${keyOf(entry)} exists, and belongs to another device`,
    );
  try {
    await takeStep(client, step, { dryRun: true });
  } catch (error) {
    if (!hasStatus(error, BAD_REQUEST, FORBIDDEN, NOT_FOUND, CONFLICT, INVALID)) throw error;
    const { message } = explain(error, client);
    // A missing namespace or permission is said once, not for every row.
    if (findings.problems.at(-1)?.cause !== message) findings.refuse(entry.line, message);
  }
}

/** Naming the Node that a device has by default is no change, but the API server would refuse it as one. */
function withoutDefaultNodeName(entry: Entry, stored: Stored | undefined): Entry {
  const isDefault =
    entry.kind === 'EdgeDevice' &&
    stored &&
    !stored.spec.nodeName &&
    entry.spec.nodeName === entry.metadata.name;
  return isDefault ? { ...entry, spec: { ...entry.spec, nodeName: undefined } } : entry;
}

/** Compares the file with the cluster, and has the API server try every write. Throws all that it refuses. */
export async function planImport(
  client: KubeClient,
  { source, entries, findings }: ImportFile,
): Promise<Step[]> {
  const objects = await storedObjects(client, entries);
  const steps = entries.map((entry): Step => {
    const stored = objects.get(`${entry.kind} ${keyOf(entry)}`);
    return { entry: withoutDefaultNodeName(entry, stored), stored };
  });
  const devices = entries.filter((entry) => entry.kind === 'EdgeDevice');
  checkTopics(devices, [...objects.values()], findings);
  const newDevices = devices.filter((device) => !objects.has(`EdgeDevice ${keyOf(device)}`));
  if (newDevices.length > 0) await checkNodeNames(client, newDevices, findings);
  for (const batch of inBatches(steps, 'Checked'))
    await Promise.all(batch.map((step) => rehearse(client, step, findings)));
  findings.throwProblems(source);
  return steps;
}
