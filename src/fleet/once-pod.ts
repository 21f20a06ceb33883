import type { Cause } from '../formats/cause.ts';
import { createHash } from 'node:crypto';
import { nodeNameOf } from '../kube/device-nodes.ts';
import { BAD_REQUEST, CONFLICT, FORBIDDEN, hasStatus, ignoring, INVALID, NOT_FOUND } from '../kube/errors.ts';
import { namespaceTaint, OUTAGE_TAINTS } from '../kube/node-marks.ts';
import { keyOf, type KubeObject, type Pod, type PodSpec } from '../kube/objects.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import { PASSING_REFUSAL } from '../kube/pod-facts.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { API_VERSION, FLEET_JOB_LABEL, GROUP, INSTALL_LABEL } from '../resources/names.ts';
import { unconfinedCommand } from './command-template.ts';
import type { Fleet } from './fleet.ts';

/** Keeps a pod until its outcome is on record, so that neither a crash nor a deletion can lose that. */
const OUTCOME_FINALIZER = `${GROUP}/outcome`;
const LABELS = { FleetJob: FLEET_JOB_LABEL, EdgeDevice: INSTALL_LABEL };
const DEVICE_ANNOTATION = `${GROUP}/device`;
const ATTEMPT_ANNOTATION = `${GROUP}/attempt`;
/** A pod with this is exempt from some admission, and is a kubelet's own. */
const KUBELETS_ANNOTATIONS = 'kubernetes.io/config.';
/** With no time limit: an eviction could not reach an offline device, and would lose its result. */
const TOLERATIONS = OUTAGE_TAINTS.map((key) => ({
  key,
  operator: 'Exists',
  effect: 'NoExecute',
}));

export interface PodTemplate {
  metadata?: { labels?: Record<string, string>; annotations?: Record<string, string> };
  spec: PodSpec;
}

/** One run on one device. */
export interface RunRef {
  kind: 'FleetJob' | 'EdgeDevice';
  owner: KubeObject & { metadata: { namespace: string } };
  device: string;
  attempt: number;
}

export function hasFinalizer({ metadata }: Pod): boolean {
  return metadata.finalizers?.includes(OUTCOME_FINALIZER) ?? false;
}

/** The key of what the pod runs for. Its label can be edited away, and counts only once it has no owner. */
export function ownerKeyOf({ metadata }: Pod, kind: RunRef['kind']): string | undefined {
  const { ownerReferences = [], labels, namespace } = metadata;
  const name =
    ownerReferences.length > 0
      ? ownerReferences.find((each) => each.kind === kind)?.name
      : labels?.[LABELS[kind]];
  return name && `${namespace}/${name}`;
}

export function occasionOf({ metadata: { annotations = {} } }: Pod): Pick<RunRef, 'device' | 'attempt'> {
  return { device: annotations[DEVICE_ANNOTATION] ?? '', attempt: Number(annotations[ATTEMPT_ANNOTATION]) };
}

/** The same for whoever asks, so that the API server refuses a second pod for one occasion. */
export function podNameFor({ kind, owner: { metadata }, device, attempt }: RunRef): {
  namespace: string;
  name: string;
} {
  const hash = createHash('sha256').update(`${metadata.uid}/${device}/${attempt}`).digest('hex').slice(0, 10);
  const words = kind === 'EdgeDevice' ? [device, 'install'] : [metadata.name.slice(0, 25), device];
  const readable = words.join('-').replaceAll('.', '-').slice(0, 52);
  return { namespace: metadata.namespace, name: `${readable}-${hash}` };
}

export function podOf({ pods }: Pick<Fleet, 'pods'>, runRef: RunRef): Pod | undefined {
  return pods.get(keyOf({ metadata: podNameFor(runRef) }));
}

/** Asks the API server, for when the informer's cache has none and acting on that would have consequences. */
export async function lookFor({ client, pods }: Fleet, runRef: RunRef): Promise<Pod | undefined> {
  const pod = await ignoring([NOT_FOUND], client.get<Pod>(pathOf('pods', podNameFor(runRef))));
  return pod && pods.remember(pod);
}

export interface RunRequest extends RunRef {
  template: PodTemplate;
  on: EdgeDevice;
}

function podFor(order: RunRequest): Pick<Pod, 'spec'> & { metadata: { namespace: string; name: string } } {
  const { owner, kind, template, on } = order;
  const { labels, annotations = {} } = template.metadata ?? {};
  const { name, uid, namespace } = owner.metadata;
  const metadata = {
    ...podNameFor(order),
    labels: { ...labels, [FLEET_JOB_LABEL]: undefined, [INSTALL_LABEL]: undefined, [LABELS[kind]]: name },
    annotations: {
      ...Object.fromEntries(
        Object.entries(annotations).filter(([key]) => !key.startsWith(KUBELETS_ANNOTATIONS)),
      ),
      [DEVICE_ANNOTATION]: order.device,
      [ATTEMPT_ANNOTATION]: String(order.attempt),
    },
    ownerReferences: [{ apiVersion: API_VERSION, kind, name, uid, controller: true }],
    finalizers: [OUTCOME_FINALIZER],
  };
  const ours = [namespaceTaint(namespace), ...TOLERATIONS];
  const tolerations = [...(template.spec.tolerations ?? []), ...ours];
  return {
    metadata,
    spec: { ...template.spec, nodeName: nodeNameOf(on), restartPolicy: 'Never', tolerations },
  };
}

type CreateFailure = Cause & { isPassing: boolean };

/**
 * Creates the pod as any other is created, through the namespace's admission. Resolves to the refusal,
 * if there is one. If it rejects, the pod may exist all the same; it is safe to repeat.
 */
export async function createOnce(fleet: Fleet, order: RunRequest): Promise<CreateFailure | undefined> {
  const template = unconfinedCommand(order.template);
  const refusal = await create(fleet, { ...order, template: template ?? order.template });
  return template && refusal && !refusal.isPassing ? create(fleet, order) : refusal;
}

async function create(fleet: Fleet, order: RunRequest): Promise<CreateFailure | undefined> {
  const { client, pods, store } = fleet;
  const pod = podFor(order);
  const { namespace, name } = pod.metadata;
  store.assume(pod);
  try {
    pods.remember(await client.create(pathOf('pods', { namespace }) + STRICT, pod));
    return undefined;
  } catch (error) {
    if (hasStatus(error, CONFLICT) && (await lookFor(fleet, order))) return undefined;
    if (!hasStatus(error, BAD_REQUEST, FORBIDDEN, INVALID)) throw error;
    const message = error.message.replace(`pods "${name}"`, 'its pod').replace(`Pod "${name}"`, 'its pod');
    const hint = message.includes('count/pods') ? '; finished pods count too, so delete those' : '';
    return { reason: 'Refused', message: message + hint, isPassing: PASSING_REFUSAL.test(message) };
  } finally {
    store.forget(pod);
  }
}

/** Stops the pod, unless it has changed since it was judged: it may have begun by now. */
export async function withdraw({ client, pods }: Fleet, { metadata, spec }: Pod): Promise<void> {
  if (metadata.deletionTimestamp) return;
  // Never with none, which would look like force.
  const gracePeriodSeconds = Math.max(1, spec.terminationGracePeriodSeconds ?? 30);
  const preconditions = { resourceVersion: metadata.resourceVersion };
  const deleted = await ignoring(
    [NOT_FOUND, CONFLICT],
    client.delete<Pod>(pathOf('pods', metadata), { gracePeriodSeconds, preconditions }),
  );
  if (deleted?.metadata.finalizers) pods.remember(deleted);
}

export async function release({ client }: Pick<Fleet, 'client'>, { metadata }: Pod): Promise<void> {
  const patch = {
    metadata: { uid: metadata.uid, '$deleteFromPrimitiveList/finalizers': [OUTCOME_FINALIZER] },
  };
  await ignoring(
    [NOT_FOUND, INVALID],
    client.patch(pathOf('pods', metadata), 'strategic', patch, 'background'),
  );
}
