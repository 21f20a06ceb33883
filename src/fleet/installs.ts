import { isSame } from '../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { Grouping } from '../kube/grouping.ts';
import { keyOf, type Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { isOver } from '../kube/pod-facts.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { printable } from '../protocol/text.ts';
import { installStateOf } from '../resources/device-phase.ts';
import { parseDuration } from '../resources/duration.ts';
import type { EdgeDevice, EdgeDeviceStatus } from '../resources/edge-device.ts';
import { INSTALL_LABEL } from '../resources/names.ts';
import { commandTemplate } from './command-template.ts';
import type { Fleet } from './fleet.ts';
import {
  createOnce,
  isHeld,
  lookFor,
  podOf,
  release,
  withdraw,
  type Occasion,
  type PodTemplate,
} from './once-pod.ts';
import { hindranceOf, isHopeless, outcomeOf, outputOf, POD_LOST, type Failure } from './outcome.ts';

const RETRY_MS = 10_000;

type Install = NonNullable<EdgeDevice['spec']['install']>;
type Progress = Omit<NonNullable<EdgeDeviceStatus['install']>, 'attempt'>;

const failed = ({ reason, message }: Failure): Progress => ({
  state: 'Failed',
  reason,
  message: printable(message, 512),
});

/** Runs each device's install job, once for each attempt, and keeps its outcome in the EdgeDevice. */
export class Installs {
  readonly #fleet: Fleet;
  readonly #queue: WorkQueue;
  /** The keys of the install pods that have our finalizer, by device. */
  readonly #held = new Grouping<string>();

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
    });
    fleet.pods.onChange((pod, previous) => {
      const { metadata } = (pod ?? previous) as Pod;
      if (!metadata.labels?.[INSTALL_LABEL]) return;
      const device = `${metadata.namespace}/${metadata.labels[INSTALL_LABEL]}`;
      if (pod && isHeld(pod)) this.#held.add(device, keyOf(pod));
      else this.#held.delete(device, keyOf({ metadata }));
      this.#queue.add(device);
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  async #reconcile(key: string): Promise<void> {
    const device = this.#fleet.devices.get(key);
    const install = device && installStateOf(device) === 'due' ? device.spec.install : undefined;
    const occasion = device &&
      install && {
        kind: 'EdgeDevice' as const,
        owner: device,
        device: device.metadata.name,
        attempt: install.attempt,
      };
    const current = occasion && podOf(this.#fleet, occasion);
    const others = [...this.#held.get(key)]
      .flatMap((each) => this.#fleet.pods.get(each) ?? [])
      .filter((pod) => pod !== current);
    for (const pod of others) await (isOver(pod) ? release(this.#fleet, pod) : withdraw(this.#fleet, pod));
    // Two attempts must not overlap on the device.
    if (!occasion || !others.every(isOver)) return;
    const progress = current
      ? this.#follow(key, install, current)
      : await this.#begin(device, install, occasion);
    if (progress) await this.#store(device, { attempt: install.attempt, ...progress });
  }

  async #begin(device: EdgeDevice, install: Install, occasion: Occasion): Promise<Progress | undefined> {
    const { phase, install: stored } = device.status ?? {};
    if (stored?.attempt === install.attempt && stored.state === 'Running')
      return (await lookFor(this.#fleet, occasion)) ? undefined : failed(POD_LOST);
    if (phase !== 'Installing') return undefined;
    const template = await this.#templateOf(device, install);
    const refusal = template
      ? await createOnce(this.#fleet, {
          ...occasion,
          template,
          on: device,
        })
      : {
          reason: 'NoTemplate',
          message: `there is no PodTemplate "${install.podTemplate}"`,
          isPassing: true,
        };
    if (!refusal?.isPassing) return refusal && failed(refusal);
    this.#queue.addAfter(keyOf(device), RETRY_MS);
    return { ...failed(refusal), state: 'Waiting' };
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

  #follow(key: string, { deadline }: Install, pod: Pod): Progress {
    const { name, creationTimestamp = '' } = pod.metadata;
    const outcome = isHopeless(pod) ? hindranceOf(pod) : outcomeOf(pod);
    if (outcome === 'succeeded') return { state: 'Succeeded', pod: name };
    if (outcome === 'withdrawn')
      return failed({ reason: 'Stopped', message: 'its pod was deleted before it began' });
    const lastLine = outputOf(pod).trim().split('\n').at(-1);
    if (outcome)
      return {
        ...failed({ ...outcome, message: outcome.message + (lastLine ? `: ${lastLine}` : '') }),
        pod: name,
      };
    // Stored times are cut to the second.
    const leftMs = Date.parse(creationTimestamp) + 1000 + parseDuration(deadline) - Date.now();
    this.#queue.addAfter(key, leftMs);
    if (leftMs > 0) return { state: 'Running', pod: name };
    const why = hindranceOf(pod)?.message;
    return failed({
      reason: 'DeadlineExceeded',
      message: `it did not finish within ${deadline}${why ? `: ${why}` : ''}`,
    });
  }

  async #store(device: EdgeDevice, install: EdgeDeviceStatus['install']): Promise<void> {
    if (isSame(install, device.status?.install)) return;
    const body = { ...device, status: { ...device.status, install } };
    const written = await ignoring(
      [NOT_FOUND],
      this.#fleet.client.replace<EdgeDevice>(pathOf('edgedevices', device.metadata, 'status'), body),
    );
    if (written) this.#fleet.devices.remember(written);
  }
}
