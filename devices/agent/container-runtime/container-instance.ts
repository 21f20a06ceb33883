import os from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { KILLED_CODE } from '../../../src/protocol/vocabulary.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import type { Containers, ContainerState } from '../engine/containers.ts';
import { engineResizer, execForCheck, execOnStream } from '../engine/exec.ts';
import type { Ending, Instance } from '../pods/runtime.ts';
import { readTerminationMessage } from '../pods/termination-message.ts';
import { bootId } from '../../system/system-info.ts';
import type { Console, ContainerOutput } from './container-output.ts';
import { wasKilledForMemory } from './out-of-memory.ts';

const RETRY_MS = 1000;
/** An engine knows of the end of a container a moment after its output has ended. */
const SETTLE_PAUSES_MS = [2, 5, 10, 20, 40, 80, 150, 300, 600];
/** What Docker reports for a container that it has lost track of. */
const LOST_CODE = 255;

/** All that a later agent needs to take the container over. It is stored in the pod's record. */
export interface ContainerHandle extends Console {
  bootId: string;
  imageId: string;
  /** The pod's, if it has a network of its own. */
  address?: string;
  stopSignal: string;
  messageFile: string;
  memoryKills: number;
}

const timeOf = (text: string): number => Math.max(0, Date.parse(text) || 0);
/** Podman's "stopping" is not Running to it. */
const isAlive = (state: ContainerState | undefined): boolean =>
  Boolean(state?.Running || state?.Status === 'stopping');

/** After a reboot the engines make up an end: Docker a code, and Podman a state with no time or the present one. */
function isTrueEnd(status: string, exitCode: number, at: number, isSameBoot: boolean): boolean {
  const isMadeUp = !isSameBoot && (exitCode === LOST_CODE || at > Date.now() - os.uptime() * 1000);
  return ['exited', 'stopped'].includes(status) && at > 0 && exitCode >= 0 && !isMadeUp;
}

/** A container in the engine. While the engine is away it is taken to run on, and is looked for again and again. */
export class ContainerInstance implements Instance {
  readonly ended: Promise<Ending>;
  readonly handle: ContainerHandle;
  readonly output: ContainerOutput;
  readonly #containers: Containers;
  readonly #stopped = new AbortController();
  /** Then nothing that the engine says proves that it never ran: one that dies in a start has not noted it. */
  readonly #wasStartedByUs: boolean;
  #wasKilled = false;

  /** `isConnected` says that the output has been connected since before the container began. */
  constructor(
    containers: Containers,
    handle: ContainerHandle,
    output: ContainerOutput,
    isConnected: boolean,
  ) {
    this.#containers = containers;
    this.handle = handle;
    this.output = output;
    this.#wasStartedByUs = isConnected;
    this.ended = new Promise(
      (resolve) => void this.#follow(isConnected).then((ending) => ending && resolve(ending)),
    );
  }

  get address(): string | undefined {
    return this.handle.address;
  }

  get imageId(): string {
    return this.handle.imageId;
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    if (this.#stopped.signal.aborted) return;
    this.#wasKilled ||= signal === 'SIGKILL';
    this.#containers
      .signal(this.handle.id, signal === 'SIGKILL' ? signal : this.handle.stopSignal)
      .catch(() => setTimeout(() => this.signal(signal), RETRY_MS).unref());
  }

  exec(command: string[], wanted: Wanted, stream: Stream): Promise<number> {
    return execOnStream(
      { client: this.#containers.client, container: this.handle.id, command },
      wanted,
      stream,
    );
  }

  check(command: string[], signal: AbortSignal): Promise<{ exitCode: number; output: string }> {
    return execForCheck({ client: this.#containers.client, container: this.handle.id, command }, signal);
  }

  attach(wanted: Wanted, stream: Stream): Promise<void> {
    if (this.handle.tty)
      stream.onResize = engineResizer(this.#containers.client, `/containers/${this.handle.id}`);
    return this.output.attach(wanted, stream);
  }

  isEngineStopping(): Promise<boolean> {
    return this.#containers.list().then(
      (all) => all.some((each) => 'State' in each && each.State === 'stopping'),
      () => true,
    );
  }

  release(): void {
    this.#stopped.abort();
    this.output.close();
  }

  /** Undefined if it is released first. */
  async #follow(isConnected: boolean): Promise<Ending | undefined> {
    const { signal } = this.#stopped;
    for (let isWhole = isConnected; !signal.aborted; isWhole = false) {
      try {
        const state = await this.#untilOutputEnds(isWhole);
        if (signal.aborted) break;
        if (!isAlive(state)) return await this.#conclude(state, isWhole);
      } catch {
        await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
      }
    }
    return undefined;
  }

  async #untilOutputEnds(isConnected: boolean): Promise<ContainerState | undefined> {
    const look = (): Promise<ContainerState | undefined> => this.#containers.stateOf(this.handle.id);
    if (!isConnected) {
      // Attaching to a container that has ended would have Podman reset it, or wait for ever.
      const before = await look();
      if (!isAlive(before)) return before;
      await this.output.connect();
      const after = await look();
      if (!isAlive(after)) return after;
    }
    await this.output.copy({ catchUp: !isConnected });
    let state = await look();
    for (const pause of SETTLE_PAUSES_MS) {
      if (!isAlive(state) || this.#stopped.signal.aborted) break;
      await sleep(pause);
      state = await look();
    }
    return state;
  }

  async #conclude(state: ContainerState | undefined, hasAllOutput: boolean): Promise<Ending> {
    const ending = state ? this.#endingOf(state) : ({ kind: 'lost' } as const);
    if (state && !hasAllOutput) await this.output.catchUp().catch(() => {});
    // It may be running unknown to the engine, or have a start that the engine has yet to act on.
    if (ending.kind !== 'exited') await this.#containers.remove(this.handle.id);
    this.release();
    return ending;
  }

  #endingOf({ Status, StartedAt, FinishedAt, ExitCode: exitCode, OOMKilled }: ContainerState): Ending {
    const { id, messageFile, memoryKills } = this.handle;
    const startedAt = timeOf(StartedAt);
    const at = timeOf(FinishedAt);
    const isSameBoot = this.handle.bootId === bootId();
    const isUntouched = Status === 'created' && startedAt === 0 && at === 0;
    if (isUntouched && isSameBoot && !this.#wasStartedByUs) return { kind: 'unstarted' };
    if (!isTrueEnd(Status, exitCode, at, isSameBoot)) return { kind: 'lost' };
    const isOutOfMemory =
      exitCode === KILLED_CODE &&
      (OOMKilled || (isSameBoot && !this.#wasKilled && wasKilledForMemory(id, memoryKills)));
    const reason = isOutOfMemory ? 'OOMKilled' : undefined;
    return {
      kind: 'exited',
      exitCode,
      at,
      ranMs: at - startedAt,
      reason,
      message: readTerminationMessage(messageFile),
    };
  }
}
