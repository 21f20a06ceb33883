import { isUnderway, startOf } from '../../../kube/basic-starts.ts';
import { keyOf, type Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses } from '../../../kube/pod-facts.ts';
import { RequestError, type CommandStreams, type Transfer } from '../../../kubelet/backend.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { DEADLINE_EXCEEDED, INTERRUPTED } from '../../../protocol/vocabulary.ts';
import { HOSTEXEC_IMAGE } from '../../../resources/names.ts';
import { runRemote } from '../streams/commands.ts';
import { ConfigError, resolveCommand, type Sources } from '../spec/environment.ts';
import type { PodProgress, PodRun } from '../run/pod-run.ts';
import { attachToJob } from './job-attach.ts';
import { JobContainer, type JobContext } from './job-container.ts';
import type { JobProcess } from './job-process.ts';
import type { Cause } from '../../../formats/cause.ts';

/** Whether a gateway has recorded a start of this pod on a basic device. */
export function hasBasicStart(pod: Pod): boolean {
  return storedStatuses(pod).some(startOf);
}

/** The stream ids of what may still run, as far as its status shows. */
export function sidsUnderway(pod: Pod): number[] {
  return storedStatuses(pod)
    .filter(isUnderway)
    .flatMap((status) => startOf(status)?.sid ?? []);
}

/**
 * A pod on a basic device, where the gateway runs each container as an EXEC. A start is first
 * stored in the pod's status and only then sent, so no gateway can send it a second time.
 */
export class BasicRun implements PodRun {
  readonly #context: JobContext;
  readonly #pod: Pod;
  #containers: JobContainer[];
  #stoppingSince: number | undefined;
  #killAt = Infinity;
  #failure: Cause | undefined;

  constructor(pod: Pod, context: JobContext) {
    this.#context = context;
    this.#pod = pod;
    this.#containers = allContainers(pod).map(({ name }) => this.#restore(pod, name));
  }

  async plan(pod: Pod, virtual: VirtualNode, stop?: Cause): Promise<PodProgress> {
    this.#yieldToOthers(pod);
    const sources = this.#context.sources(pod);
    this.#failure ??= stop;
    const isEnding = (): boolean => Boolean(pod.metadata.deletionTimestamp ?? this.#failure);
    for (const container of this.#containers) await container.collect(sources, !isEnding());
    this.#failure ??= this.#interruption();
    if (this.#due(pod).length > 0) this.#failure ??= this.#checkDeadline(pod);
    if (isEnding()) this.#planStop(pod);
    else if (virtual.link && this.#context.mayStart()) await this.#planStarts(sources);
    const isIdle = this.#containers.every(({ process }) => !process);
    return {
      containers: new Map(this.#containers.map(({ spec, progress }) => [spec.name, progress])),
      finished: isIdle && (isEnding() || this.#due(pod).length === 0),
      failure: this.#failure,
    };
  }

  act({ link }: VirtualNode): void {
    for (const container of this.#containers) {
      if (link) container.process?.follow(link);
      if (this.#stoppingSince !== undefined)
        container.process?.stop(Date.now() < this.#killAt ? 'TERM' : 'KILL');
    }
  }

  get key(): string {
    return keyOf(this.#pod);
  }

  /** What may still run on the device. */
  get jobs(): JobProcess[] {
    return this.#containers.flatMap(({ process }) => (process?.wasSent && !process.outcome ? [process] : []));
  }

  /** For a device whose link is about to close for good. */
  kill(): void {
    for (const { process } of this.#containers) process?.stop('KILL');
  }

  dispose(): void {
    for (const container of this.#containers) container.dispose();
  }

  resume(link: Link): void {
    for (const { process } of this.#containers) if (process?.wasSent) process.follow(link);
  }

  exec(container: string, command: string[], link: Link): Transfer<CommandStreams, number> {
    const { env, spec } = this.#running(container);
    return async (streams, signal) => {
      const resolved = env
        ? { env }
        : await resolveCommand(spec, this.#context.sources(this.#pod)).catch(asRefusal);
      return runRemote(
        link,
        { podUid: this.#pod.metadata.uid, container, command, envs: resolved.env },
        streams,
        signal,
      );
    };
  }

  attach(container: string, link: Link): Transfer<CommandStreams, number> {
    const { process, spec } = this.#running(container);
    return attachToJob(link, process as JobProcess, spec);
  }

  #running(name: string): JobContainer {
    const container = this.#containers.find(({ spec, process }) => spec.name === name && process);
    if (!container) throw new RequestError('invalid', `container "${name}" is not running`);
    return container;
  }

  #restore(pod: Pod, name: string): JobContainer {
    const spec = allContainers(pod).find((each) => each.name === name) as JobContainer['spec'];
    return new JobContainer(
      pod,
      spec,
      storedStatuses(pod).find((each) => each.name === name),
      this.#context,
    );
  }

  /** What another gateway has stored stands. */
  #yieldToOthers(pod: Pod): void {
    this.#containers = this.#containers.map((container) => {
      const { name } = container.spec;
      if (!container.isOverruledBy(storedStatuses(pod).find((each) => each.name === name))) return container;
      container.dispose();
      return this.#restore(pod, name);
    });
  }

  #checkDeadline({ spec, status }: Pod): Cause | undefined {
    if (spec.activeDeadlineSeconds === undefined || !status.startTime) return undefined;
    const left = Date.parse(status.startTime) + spec.activeDeadlineSeconds * 1000 - Date.now();
    if (left <= 0) return DEADLINE_EXCEEDED;
    this.#context.wake(left);
    return undefined;
  }

  #interruption(): Cause | undefined {
    const container = this.#containers.find(({ wasInterrupted }) => wasInterrupted);
    const why = container?.progress.state?.terminated?.message;
    return container && { reason: INTERRUPTED, message: `container "${container.spec.name}": ${why}` };
  }

  /** The containers whose turn it is. Init containers, and all with aranya's image, go one by one. */
  #due(pod: Pod): JobContainer[] {
    const inTurn =
      pod.spec.containers[0]?.image === HOSTEXEC_IMAGE ? Infinity : (pod.spec.initContainers?.length ?? 0);
    const next = this.#containers.slice(0, inTurn).find(({ exitCode }) => exitCode !== 0);
    return (next ? [next] : this.#containers).filter(({ exitCode }) => exitCode === undefined);
  }

  async #planStarts(sources: Sources): Promise<void> {
    for (const container of this.#due(sources.pod)) {
      await container.start(sources);
      if (container.exitCode !== undefined) this.#context.wake();
    }
  }

  #planStop({ metadata, spec }: Pod): void {
    this.#stoppingSince ??= Date.now();
    const graceSeconds = metadata.deletionGracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? 30;
    this.#killAt = this.#stoppingSince + graceSeconds * 1000;
    if (Date.now() < this.#killAt) this.#context.wake(this.#killAt - Date.now() + 1);
    for (const container of this.#containers) {
      container.settle();
      if (container.process?.wasSent === false) container.process.stop('KILL');
    }
  }
}

function asRefusal(error: unknown): never {
  throw error instanceof ConfigError ? new RequestError('invalid', error.message) : error;
}
