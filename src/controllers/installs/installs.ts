import type { Cause } from '../../formats/cause.ts';
import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { Indexer } from '../../kube/indexer.ts';
import { keyOf, latestTimeOf, timestamp, type Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { printable } from '../../protocol/text.ts';
import { INTERRUPTED } from '../../protocol/vocabulary.ts';
import { installAttemptOf, installStateOf } from '../../resources/device-phase.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice, EdgeDeviceStatus } from '../../resources/edge-device.ts';
import { commandTemplate } from '../../fleet/command-template.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import {
  createOnce,
  hasFinalizer,
  lookFor,
  ownerKeyOf,
  podOf,
  release,
  withdraw,
  type RunRef,
  type PodTemplate,
} from '../../fleet/once-pod.ts';
import { hindranceOf, isHopeless, outcomeOf, outputOf, POD_LOST } from '../../fleet/outcome.ts';
import { isAbsent } from '../../fleet/store/entry.ts';

const RETRY_MS = 10_000;

type Install = NonNullable<EdgeDevice['spec']['install']>;
type Progress = Omit<NonNullable<EdgeDeviceStatus['install']>, 'attempt'>;

const failed = ({ reason, message }: Cause): Progress => ({
  state: 'Failed',
  reason,
  message: printable(message, 512),
});

const late = (deadline: string, why: Cause | undefined): Progress =>
  failed({
    reason: 'DeadlineExceeded',
    message: `it did not finish within ${deadline}${why ? `: ${why.message}` : ''}`,
  });

/** The outcome of a run under an earlier EdgeDevice of the same hardware. */
function inherited({ state, reason, message }: Progress): Progress {
  if (state !== 'Running') return { state, reason, message };
  return failed({
    reason: INTERRUPTED,
    message: 'its EdgeDevice was deleted while it ran, so its outcome is unknown',
  });
}

const installOf = (device: EdgeDevice): Install | undefined =>
  device.spec.install && { ...device.spec.install, attempt: installAttemptOf(device) };

const msLeft = (since: string, deadline: string): number =>
  latestTimeOf(since) + parseDuration(deadline) - Date.now();

/** Runs each device's install job, once for each attempt, and keeps its outcome in the EdgeDevice. */
export class Installs {
  readonly #fleet: Fleet;
  readonly #queue: WorkQueue;
  /** The keys of the install pods, by device. */
  readonly #podKeys = new Indexer<string>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#queue = new WorkQueue({
      name: 'installs',
      concurrency: 8,
      log: fleet.log,
      reconcile: (key) => this.#reconcile(key),
    });
    fleet.devices.onChange((device, previous) => {
      const changed = device?.spec.install ? device : previous;
      if (changed?.spec.install) this.#queue.add(keyOf(changed));
    }, fleet.term);
    fleet.pods.onChange((pod, previous) => {
      const [device, earlier] = [pod, previous].map((each) => each && ownerKeyOf(each, 'EdgeDevice'));
      if (previous && earlier) this.#podKeys.delete(earlier, keyOf(previous));
      if (pod && device) this.#podKeys.add(device, keyOf(pod));
      if (device ?? earlier) this.#queue.add((device ?? earlier) as string);
    }, fleet.term);
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  async #reconcile(key: string): Promise<void> {
    const device = this.#fleet.devices.get(key);
    const isAway = isAbsent(this.#fleet.store.get(key));
    const install = device && installStateOf(device) === 'due' ? installOf(device) : undefined;
    const runRef = device &&
      install && {
        kind: 'EdgeDevice' as const,
        owner: device,
        device: device.metadata.name,
        attempt: install.attempt,
      };
    const current = runRef && podOf(this.#fleet, runRef);
    const others = [...this.#podKeys.get(key)]
      .flatMap((each) => this.#fleet.pods.get(each) ?? [])
      .filter((pod) => pod !== current);
    const isGone = (pod: Pod): boolean => outcomeOf(pod, isAway) !== undefined;
    for (const pod of others) await this.#tidy(pod, device, isGone(pod));
    // Two attempts must not overlap on the device.
    if (!runRef || !others.filter(hasFinalizer).every(isGone)) return;
    const progress = current
      ? await this.#follow(key, install, current, isAway)
      : await this.#begin(device, install, runRef);
    if (progress) await this.#store(device, { attempt: install.attempt, ...progress });
  }

  async #tidy(pod: Pod, device: EdgeDevice | undefined, hasEnded: boolean): Promise<void> {
    // Without an install job, a pod that is left could be taken for that of the next.
    const isLeftOver =
      device && !device.spec.install && pod.metadata.ownerReferences?.[0]?.uid === device.metadata.uid;
    if (isLeftOver || (hasFinalizer(pod) && !hasEnded)) await withdraw(this.#fleet, pod);
    if (hasFinalizer(pod) && hasEnded) await release(this.#fleet, pod);
  }

  async #begin(device: EdgeDevice, install: Install, runRef: RunRef): Promise<Progress | undefined> {
    const { phase, install: stored } = device.status ?? {};
    if (stored?.attempt === install.attempt && stored.state === 'Running')
      return (await lookFor(this.#fleet, runRef)) ? undefined : failed(POD_LOST);
    if (phase !== 'Installing') return undefined;
    const earlier = stored ? undefined : this.#fleet.records.of(device).inherited?.install;
    if (earlier && earlier.attempt >= install.attempt) return inherited(earlier);
    const template = await this.#templateOf(device, install);
    const refusal = template
      ? await createOnce(this.#fleet, {
          ...runRef,
          template,
          on: device,
        })
      : {
          reason: 'NoTemplate',
          message: `there is no PodTemplate "${install.podTemplate}"`,
          isPassing: true,
        };
    if (!refusal?.isPassing) return refusal && failed(refusal);
    return this.#wait(device, install, refusal);
  }

  #wait(device: EdgeDevice, { attempt, deadline }: Install, obstacle: Cause): Progress {
    const stored = device.status?.install;
    const since = (stored?.attempt === attempt && stored.since) || timestamp();
    if (msLeft(since, deadline) <= 0) return late(deadline, obstacle);
    this.#queue.addAfter(keyOf(device), Math.min(RETRY_MS, msLeft(since, deadline)));
    return { ...failed(obstacle), state: 'Waiting', since };
  }

  async #templateOf(
    { metadata: { namespace } }: EdgeDevice,
    { command = [], image, podTemplate: name }: Install,
  ): Promise<PodTemplate | undefined> {
    const read = (): Promise<{ template: PodTemplate } | undefined> =>
      ignoring([NOT_FOUND], this.#fleet.client.get(pathOf('podtemplates', { namespace, name })));
    const template = name ? (await read())?.template : commandTemplate({ command, image });
    return template && { ...template, spec: { ...template.spec, tolerations: [{ operator: 'Exists' }] } };
  }

  /** At the deadline its pod is stopped. How that ends decides, since it may have succeeded out of our sight. */
  async #follow(key: string, { deadline }: Install, pod: Pod, isAway: boolean): Promise<Progress> {
    const { name, creationTimestamp = '', deletionTimestamp } = pod.metadata;
    const outcome = isHopeless(pod) ? hindranceOf(pod) : outcomeOf(pod, isAway);
    const leftMs = msLeft(creationTimestamp, deadline);
    if (outcome === 'succeeded') return { state: 'Succeeded', pod: name };
    if (outcome && leftMs <= 0 && deletionTimestamp) return late(deadline, hindranceOf(pod));
    if (outcome === 'withdrawn')
      return failed({ reason: 'Stopped', message: 'its pod was deleted before it began' });
    const lastLine = outputOf(pod).trim().split('\n').at(-1);
    if (outcome)
      return {
        ...failed({ ...outcome, message: outcome.message + (lastLine ? `: ${lastLine}` : '') }),
        pod: name,
      };
    if (leftMs > 0) this.#queue.addAfter(key, leftMs);
    else await withdraw(this.#fleet, pod);
    return { state: 'Running', pod: name };
  }

  async #store(device: EdgeDevice, install: EdgeDeviceStatus['install']): Promise<void> {
    if (!isSame(install, device.status?.install))
      await storeDeviceStatus(this.#fleet, device, { ...device.status, install });
  }
}
