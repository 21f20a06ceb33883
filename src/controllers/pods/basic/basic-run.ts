import { isUnderway, startOf } from '../../../kube/basic-starts.ts';
import { keyOf, type Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses } from '../../../kube/pod-facts.ts';
import { RequestError, type CommandStreams, type Transfer } from '../../../kubelet/backend.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { Step } from '../../../lifecycle/model.ts';
import { isDone, killTime, nextStep } from '../../../lifecycle/next-step.ts';
import { ConfigError, resolveCommand } from '../spec/environment.ts';
import type { PodProgress, PodRun } from '../run/pod-run.ts';
import { attachToJob } from './job-attach.ts';
import { JobContainer, type JobContext } from './job-container.ts';
import type { JobProcess } from './job-process.ts';
import { lifecycleSpecOf } from './lifecycle-spec.ts';
import type { Cause } from '../../../formats/cause.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import { runCommand } from '../streams/commands.ts';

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
 * A pod on a basic device, where the gateway drives its life cycle with an EXEC for each container. A start is
 * first stored in the pod's status and only then sent, so no gateway can send it a second time.
 */
export class BasicRun implements PodRun {
  readonly #context: JobContext;
  readonly #pod: Pod;
  #containers: JobContainer[];
  #failure: Cause | undefined;
  #termination: Step['termination'];
  #sigtermAt: number | undefined;

  constructor(pod: Pod, context: JobContext) {
    this.#context = context;
    this.#pod = pod;
    this.#containers = allContainers(pod).map(({ name }) => this.#restore(pod, name));
  }

  async plan(pod: Pod, virtual: VirtualNode, stop?: Cause): Promise<PodProgress> {
    this.#yieldToOthers(pod);
    const sources = this.#context.sources(pod);
    this.#failure ??= stop;
    const mayGoOn = !pod.metadata.deletionTimestamp && !this.#failure;
    for (const container of this.#containers) await container.collect(sources, mayGoOn);
    const { actions, failure, termination, isFinished, wakeAt } = this.#nextStep(pod);
    this.#failure = failure;
    this.#termination = termination;
    this.#wakeAt(wakeAt);
    this.#showRestarts(pod);
    const mayStart = virtual.session && this.#context.mayStart();
    for (const { type, container: name } of actions) {
      const container = this.#named(name);
      if (type === 'start' && mayStart) await container.start(sources);
      if (type === 'stop' && container.process?.wasSent === false) container.process.stop('KILL');
    }
    return {
      containers: new Map(this.#containers.map(({ spec, progress }) => [spec.name, progress])),
      finished: isFinished,
      failure,
    };
  }

  act({ session }: VirtualNode): void {
    if (!session) return;
    const signal = this.#signal();
    for (const { process } of this.#containers) {
      process?.follow(session);
      if (signal) process?.stop(signal);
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

  resume(session: DeviceSession): void {
    for (const { process } of this.#containers) if (process?.wasSent) process.follow(session);
  }

  exec(container: string, command: string[], session: DeviceSession): Transfer<CommandStreams, number> {
    const { env, spec } = this.#running(container);
    return async (streams, signal) => {
      const resolved = env
        ? { env }
        : await resolveCommand(spec, this.#context.sources(this.#pod)).catch(asRequestError);
      const request = { podUid: this.#pod.metadata.uid, container, command, env: resolved.env };
      return runCommand(session, request)(streams, signal);
    };
  }

  attach(container: string, session: DeviceSession): Transfer<CommandStreams, number> {
    const { process, spec } = this.#running(container);
    return attachToJob(session, process as JobProcess, spec);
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

  #named(name: string): JobContainer {
    return this.#containers.find(({ spec }) => spec.name === name) as JobContainer;
  }

  /** Its times are by the clock, as those in a status are. */
  #nextStep(pod: Pod): Step {
    const { deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
    const { startTime } = pod.status;
    const spec = lifecycleSpecOf(pod);
    const state = {
      containers: new Map(this.#containers.map(({ spec: { name }, state }) => [name, state])),
      startedAt: startTime ? Date.parse(startTime) : undefined,
      stopGraceSeconds: deletionTimestamp ? (deletionGracePeriodSeconds ?? spec.graceSeconds) : undefined,
      failure: this.#failure,
      termination: this.#termination,
    };
    return nextStep(spec, state, Date.now());
  }

  #showRestarts(pod: Pod): void {
    const spec = lifecycleSpecOf(pod);
    for (const each of spec.containers) {
      const container = this.#named(each.name);
      if (this.#termination ?? isDone(spec, each, container.state)) container.showEnded();
      else container.showRestarting();
    }
  }

  /** SIGTERM needs a link, so a device that returns after the grace period still gets that first. */
  #signal(): 'TERM' | 'KILL' | undefined {
    if (!this.#termination || this.jobs.length === 0) return undefined;
    this.#sigtermAt ??= Date.now();
    const killAt = killTime(this.#termination.graceEndsAt, this.#sigtermAt);
    if (Date.now() >= killAt) return 'KILL';
    this.#wakeAt(killAt);
    return 'TERM';
  }

  #wakeAt(time: number): void {
    if (time < Infinity) this.#context.wake(Math.max(0, time - Date.now()) + 1);
  }
}

function asRequestError(error: unknown): never {
  throw error instanceof ConfigError ? new RequestError('invalid', error.message) : error;
}
