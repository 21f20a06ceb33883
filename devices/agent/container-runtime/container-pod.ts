import type { Socket } from 'node:net';
import { join } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { KeyedMutex } from '../../../src/protocol/keyed-mutex.ts';
import { usageKey } from '../../../src/protocol/vocabulary.ts';
import { withPodAddresses } from '../pods/address-marks.ts';
import { EngineDown, EngineError } from '../engine/client.ts';
import type { Containers } from '../engine/containers.ts';
import type { Image } from '../engine/images.ts';
import type { RunDirectories } from '../pods/run-directories.ts';
import { CannotStart, type RunId, type Start } from '../pods/runtime.ts';
import { startError } from '../../system/process.ts';
import { DEVICE_NETWORK, NetworkNamespace, type Network } from '../services/network-namespace.ts';
import type { ServicePorts } from '../services/service-ports.ts';
import { bootId } from '../../system/system-info.ts';
import type { UsageReporter } from '../status/usage.ts';
import { containerConfig, type Config } from './container-config.ts';
import { ContainerInstance, type ContainerHandle } from './container-instance.ts';
import { ContainerOutput } from './container-output.ts';
import type { EngineLimits } from './engine-limits.ts';
import { imageIdOf, type ImagePuller, type PullHistory } from './image-puller.ts';
import { memoryKills } from './out-of-memory.ts';
import { PodFiles } from './pod-files.ts';
import type { PodNetworks } from './pod-networks.ts';
import { PodSandbox } from './pod-sandbox.ts';

/** The engine's other refusals, such as of a port that is taken, are no fault of the container's. */
const RUNTIME_REFUSAL = /\bOCI\b|\brunc\b|\bcrun\b|unable to find user/;

/** What the pods of one engine share. */
export interface EngineContext {
  containers: Containers;
  limits: EngineLimits;
  networks: PodNetworks;
  puller: ImagePuller;
  runs: RunDirectories;
  servicePorts: ServicePorts;
  usage: UsageReporter;
  mountsDirectory: string;
  /** Throws CannotStart unless those peripherals are connected. */
  deviceFilesOf: (peripherals: string[]) => string[];
}

function sandboxFailure(error: unknown): unknown {
  if (error instanceof EngineDown) return error;
  const message = `Failed to create pod sandbox: ${(error as Error).message}`;
  return new CannotStart(message, { reason: 'ContainerCreating', event: 'FailedCreatePodSandBox' });
}

/** One pod's containers, network and files in the engine. */
export class ContainerPod {
  /** The running ones, by name. */
  readonly instances = new Map<string, ContainerInstance>();
  readonly #engineContext: EngineContext;
  readonly #files: PodFiles;
  readonly #sandbox: PodSandbox;
  readonly #pulls = new Map<string, PullHistory>();
  #spec: wire.PodSpec;
  #loneNetwork: NetworkNamespace | undefined;
  readonly #mutex = new KeyedMutex();

  constructor(spec: wire.PodSpec, engineContext: EngineContext) {
    this.#spec = spec;
    this.#engineContext = engineContext;
    this.#files = new PodFiles(join(engineContext.mountsDirectory, spec.uid));
    this.#sandbox = new PodSandbox(spec.uid, engineContext.containers, engineContext.networks);
  }

  get spec(): wire.PodSpec {
    return this.#spec;
  }

  get #addresses(): string[] {
    return this.#engineContext.networks.addressesOf(this.#spec.uid) ?? [];
  }

  async start(start: Start): Promise<ContainerInstance> {
    const { container, signal } = start;
    const history = this.#pulls.get(container.name) ?? {};
    this.#pulls.set(container.name, history);
    // Before the pull too, so that a pod that cannot have its volumes costs the link nothing.
    await this.#mutex.take(() => this.#files.provide(this.#spec));
    const image = await this.#engineContext.puller.provide(start, history);
    return this.#mutex.take(async () => {
      signal.throwIfAborted();
      const namespaces = await this.#provideSandbox().catch((error) => Promise.reject(sandboxFailure(error)));
      for (const problem of await this.#offerServices()) start.note('Warning', 'ServiceUnavailable', problem);
      return this.#run(start, image, namespaces).finally(() => this.#files.unpin(container).catch(() => {}));
    });
  }

  adopt(id: RunId, handle: ContainerHandle, connected?: ContainerOutput): ContainerInstance {
    const { containers, runs, usage } = this.#engineContext;
    const output = connected ?? new ContainerOutput(containers.client, handle, runs.logPathOf(id));
    const instance = new ContainerInstance(containers, handle, output, connected !== undefined);
    const untrack = usage.track(usageKey(id.podUid, id.container), () => containers.usageOf(handle.id));
    this.instances.set(id.container, instance);
    void instance.ended.then(() => {
      untrack();
      this.instances.delete(id.container);
    });
    return instance;
  }

  update(spec: wire.PodSpec): void {
    this.#files.refresh(spec);
    this.#spec = spec;
    void this.review();
  }

  /** Fixes what changes under running containers: the sandbox, the Services and the device's resolver. */
  async review(): Promise<void> {
    const repair = async (): Promise<void> => {
      if (this.instances.size === 0) return;
      await this.#checkSandbox();
      await this.#offerServices();
      this.#files.writeNetworkFiles(this.#spec, this.#addresses);
    };
    await this.#mutex.take(repair).catch(() => {});
  }

  async dialLoopback(port: number, signal: AbortSignal): Promise<Socket> {
    const network = await this.#network();
    if (!network) throw new Error('the pod is not running');
    return network.dialLoopback(port, signal);
  }

  /** Ends all of it. Rejects if the engine is away, and then leaves the files, which a container may be using. */
  remove(): Promise<void> {
    const { servicePorts, usage } = this.#engineContext;
    for (const [name, instance] of this.instances) {
      instance.release();
      usage.untrack(usageKey(this.#spec.uid, name));
    }
    this.instances.clear();
    return this.#mutex.take(async () => {
      servicePorts.withdraw(this.#spec.uid);
      await this.#sandbox.clear();
      await this.#files.remove();
    });
  }

  /** Containers whose sandbox has died have no network, so as on a kubelet they are ended. */
  async #checkSandbox(): Promise<boolean> {
    const hasDied = (await this.#sandbox.isRunning()) === false;
    if (hasDied) for (const instance of this.instances.values()) instance.signal('SIGKILL');
    return hasDied;
  }

  async #provideSandbox(): Promise<Config> {
    // A new sandbox takes the old one's containers with it, and their ends must be on record by then.
    if ((await this.#checkSandbox()) && this.instances.size > 0)
      throw new Error('the last one is still ending');
    return this.#sandbox.provide(this.#spec);
  }

  async #network(): Promise<Network | undefined> {
    if (this.#spec.sandbox?.hostNetwork) return DEVICE_NETWORK;
    const [lone] = this.instances.values();
    if (this.#sandbox.network || !lone) return this.#sandbox.network;
    if (this.#loneNetwork?.id === lone.handle.id) return this.#loneNetwork;
    const state = await this.#engineContext.containers.stateOf(lone.handle.id);
    return (this.#loneNetwork = state?.Running ? new NetworkNamespace(lone.handle.id, state.Pid) : undefined);
  }

  async #offerServices(): Promise<string[]> {
    const { uid, services } = this.#spec;
    const network = services.length > 0 ? await this.#network() : DEVICE_NETWORK;
    return network ? this.#engineContext.servicePorts.offer(uid, services, network) : [];
  }

  async #run(start: Start, image: Image, namespaces: Config): Promise<ContainerInstance> {
    const { containers, limits, runs } = this.#engineContext;
    const { id, record } = start;
    const pod = this.#spec;
    const addresses = this.#addresses;
    const container = withPodAddresses(start.container, addresses);
    const deviceFiles = this.#engineContext.deviceFilesOf(container.peripherals);
    const messageFile = join(runs.fresh(id), 'message');
    this.#files.writeNetworkFiles(pod, addresses);
    const binds = await this.#files.bindsOf(pod, container, {
      volumes: await this.#files.provide(pod),
      messageFile,
    });
    const { isPodman } = containers.client;
    const config = containerConfig({
      pod,
      container,
      image,
      binds,
      deviceFiles,
      namespaces,
      limits: limits.enforceable(container.oci),
      isPodman,
    });
    const warn = (warning: string): void => {
      limits.heed(warning);
      start.note('Warning', 'EngineWarning', warning);
    };
    const handle: ContainerHandle = {
      // It takes the name of the run before it, whose end is on record by now.
      id: await containers.create(pod.uid, container.name, config, warn),
      tty: container.tty,
      stdin: container.stdin,
      stdinOnce: container.stdinOnce,
      bootId: bootId(),
      imageId: imageIdOf(image),
      address: addresses[0],
      stopSignal: container.oci?.stopSignal || image.Config?.StopSignal || 'SIGTERM',
      messageFile,
      memoryKills: memoryKills(),
    };
    const output = new ContainerOutput(containers.client, handle, runs.logPathOf(id));
    try {
      await output.connect();
      record(handle);
      // If the engine goes away meanwhile, only it can tell whether the container began.
      await containers
        .start(handle.id)
        .catch((error) => error instanceof EngineDown || Promise.reject(error));
      return this.adopt(id, handle, output);
    } catch (error) {
      output.close();
      if (!(error instanceof EngineError)) throw error;
      const message = error.message.replace(/^preparing container \w+ for attach: /, '');
      throw RUNTIME_REFUSAL.test(message) ? startError(message) : sandboxFailure(new Error(message));
    }
  }
}
