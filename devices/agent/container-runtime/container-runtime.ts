import { existsSync, readdirSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LogFile } from '../../../src/logs/log-file.ts';
import type { LogSource } from '../../../src/logs/read-log.ts';
import { wire } from '../../../src/protocol/envelope.ts';
import { parseImageName } from '../../../src/protocol/image-name.ts';
import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import type { DeviceLog } from '../../client/device.ts';
import { EngineClient, EngineDown } from '../engine/client.ts';
import { Containers, POD_LABEL } from '../engine/containers.ts';
import { findImage } from '../engine/images.ts';
import { CannotStart, type Instance, type RunId, type Runtime, type Start } from '../pods/runtime.ts';
import type { ContainerHandle } from './container-instance.ts';
import { ContainerPod, type EngineContext } from './container-pod.ts';
import { EngineStatus } from './engine-status.ts';
import { ImagePuller } from './image-puller.ts';
import { PodNetworks } from './pod-networks.ts';
import { PulledImages } from './pulled-images.ts';

const CHECK_MS = { up: 5000, down: 1000 };
/** Images that the owner adds or removes show within this time. */
const IMAGES_MS = 60_000;

export interface ContainerRuntimeOptions extends Pick<
  EngineContext,
  'runs' | 'servicePorts' | 'usage' | 'deviceFilesOf'
> {
  /** The first that answers is used. */
  sockets: string[];
  stateDirectory: string;
  log: DeviceLog;
  /** `engine.status` may have changed. */
  changed: () => void;
}

/** Runs containers from images, in Podman or Docker. */
export class ContainerRuntime implements Runtime {
  readonly engine: EngineStatus;
  readonly #options: ContainerRuntimeOptions;
  readonly #engineContext: EngineContext;
  readonly #pulled: PulledImages;
  readonly #pods = new Map<string, ContainerPod>();
  readonly #removing = new Map<string, Promise<void>>();
  #mayHaveLeftovers = true;
  #imagesAt = -Infinity;

  constructor(options: ContainerRuntimeOptions) {
    const { sockets, stateDirectory, runs, servicePorts, usage, deviceFilesOf } = options;
    const client = new EngineClient(sockets);
    // By its path, so that an agent whose state has been wiped still knows what it left behind.
    const containers = new Containers(client, shortHash(Buffer.from(stateDirectory)).slice(0, 8));
    this.#options = options;
    this.#pulled = new PulledImages(join(stateDirectory, 'images.json'));
    this.engine = new EngineStatus(client);
    this.#engineContext = {
      containers,
      limits: this.engine.limits,
      networks: new PodNetworks(containers),
      puller: new ImagePuller(client, this.#pulled, () => void this.check({ withImages: true })),
      runs,
      servicePorts,
      usage,
      deviceFilesOf,
      mountsDirectory: join(stateDirectory, 'mounts'),
    };
  }

  /** Whether it has pods to look after, or what is left of some. */
  get isInUse(): boolean {
    return this.#pods.size + this.#withFiles().length > 0;
  }

  /** Watches the engine and keeps house. Call it once the pods are loaded, or they would count as leftovers. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (this.engine.isUp) await this.#keepHouse().catch(() => {});
      await sleep(CHECK_MS[this.engine.isUp ? 'up' : 'down'], undefined, { signal }).catch(() => {});
      if (!signal.aborted) await this.check({ withImages: performance.now() - this.#imagesAt > IMAGES_MS });
    }
  }

  async check({ withImages }: { withImages: boolean }): Promise<void> {
    const { problem: before } = this.engine.status;
    if (withImages) this.#imagesAt = performance.now();
    await this.engine.check({ withImages });
    const { version, problem } = this.engine.status;
    if (problem && problem !== before) this.#options.log.warn('no container engine', { problem });
    if (!problem && before) this.#options.log.info('container engine found', { version });
    this.#options.changed();
  }

  addPod(spec: wire.PodSpec, addresses: string[] | undefined): void {
    this.#pods.set(spec.uid, new ContainerPod(spec, this.#engineContext));
    if (addresses) this.#engineContext.networks.reserve(spec.uid, addresses);
  }

  async start(start: Start): Promise<Instance> {
    try {
      await this.#removing.get(start.id.podUid);
      return await this.#podOf(start.id.podUid).start(start);
    } catch (error) {
      if (!(error instanceof EngineDown)) throw error;
      throw new CannotStart(error.message, { reason: 'ContainerEngineUnavailable', retryMs: CHECK_MS.down });
    }
  }

  adopt(id: RunId, handle: unknown): Instance {
    return this.#podOf(id.podUid).adopt(id, handle as ContainerHandle);
  }

  update(spec: wire.PodSpec): void {
    this.#pods.get(spec.uid)?.update(spec);
  }

  addressesOf(podUid: string): string[] | undefined {
    return this.#engineContext.networks.addressesOf(podUid);
  }

  dialLoopback(podUid: string, port: number, signal: AbortSignal): Promise<Socket> {
    return this.#podOf(podUid).dialLoopback(port, signal);
  }

  log(id: RunId): LogSource {
    const path = this.#engineContext.runs.logPathOf(id);
    const live = this.#pods.get(id.podUid)?.instances.get(id.container)?.output.log;
    return live?.path === path ? live : new LogFile(path);
  }

  retire(podUid: string): void {
    void this.remove(podUid);
  }

  async remove(podUid: string): Promise<void> {
    const pod = this.#pods.get(podUid);
    this.#pods.delete(podUid);
    if (pod || this.#withFiles().includes(podUid)) await this.#removeAllOf(podUid, pod);
  }

  #podOf(uid: string): ContainerPod {
    const pod = this.#pods.get(uid);
    if (!pod) throw new Error('the pod is not running');
    return pod;
  }

  #withFiles(): string[] {
    const { mountsDirectory } = this.#engineContext;
    return existsSync(mountsDirectory) ? readdirSync(mountsDirectory) : [];
  }

  #removeAllOf(
    uid: string,
    pod = new ContainerPod(new wire.PodSpec({ uid }), this.#engineContext),
  ): Promise<void> {
    const remove = async (): Promise<void> => {
      try {
        await pod.remove();
        if (!this.#pods.has(uid)) this.#engineContext.networks.release(uid);
      } catch {
        this.#mayHaveLeftovers = true;
      } finally {
        this.#removing.delete(uid);
      }
    };
    if (!this.#removing.has(uid)) this.#removing.set(uid, remove());
    return this.#removing.get(uid) as Promise<void>;
  }

  async #keepHouse(): Promise<void> {
    if (this.#mayHaveLeftovers) await this.#removeLeftovers();
    for (const pod of this.#pods.values()) await pod.review();
    const { client } = this.#engineContext.containers;
    const fullness = (): number => this.engine.fullness();
    const removed = await this.#pulled.collect(client, fullness, (id) => this.#isNeeded(id));
    if (removed.length === 0) return;
    this.#options.log.info('removed images to free the disk', { images: removed });
    await this.check({ withImages: true });
  }

  /** Of pods that went while the engine or the agent was away. */
  async #removeLeftovers(): Promise<void> {
    const listed = (await this.#engineContext.containers.list()).flatMap(
      ({ Labels }) => Labels?.[POD_LABEL] ?? [],
    );
    this.#mayHaveLeftovers = false;
    for (const uid of new Set([...listed, ...this.#withFiles()]))
      if (!this.#pods.has(uid) && /^[\w-]+$/.test(uid)) await this.#removeAllOf(uid);
  }

  /** Also by a container that has not run yet, or would run again after a reboot with no link. */
  async #isNeeded(imageId: string): Promise<boolean> {
    const containers = [...this.#pods.values()].flatMap(({ spec }) => spec.containers);
    for (const name of new Set(containers.flatMap(({ oci }) => parseImageName(oci?.image ?? '')?.full ?? [])))
      if ((await findImage(this.#engineContext.containers.client, name))?.Id === imageId) return true;
    return false;
  }
}
