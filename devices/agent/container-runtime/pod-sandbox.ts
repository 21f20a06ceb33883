import type { wire } from '../../../src/protocol/envelope.ts';
import type { Containers } from '../engine/containers.ts';
import { NetworkNamespace } from '../services/network-namespace.ts';
import type { Config } from './container-config.ts';
import { PAUSE_PROGRAM, providePauseImage } from './pause-image.ts';
import type { Attachment, PodNetworks } from './pod-networks.ts';

/** No container's name has a dot before its first letter. */
const ROLE = '.pause';

type Sandbox = wire.Sandbox.$Properties;

function ownNetwork({ hostname, ports = [] }: Sandbox, { network, addresses }: Attachment): Config {
  const PortBindings: Record<string, object[]> = {};
  for (const { containerPort, protocol, hostPort, hostAddress } of ports)
    (PortBindings[`${containerPort}/${protocol}`] ??= []).push({
      HostIp: hostAddress,
      HostPort: String(hostPort),
    });
  const IPAMConfig = Object.fromEntries(
    addresses.map((each) => [each.includes(':') ? 'IPv6Address' : 'IPv4Address', each]),
  );
  return {
    Hostname: hostname,
    ExposedPorts: Object.fromEntries(Object.keys(PortBindings).map((port) => [port, {}])),
    NetworkingConfig: { EndpointsConfig: { [network]: { IPAMConfig } } },
    HostConfig: { NetworkMode: network, PortBindings },
  };
}

/**
 * The namespaces that a pod's containers share. A pause container holds them, if there is anyone to share them with:
 * another container, or the agent's ports for Services. A lone container makes its own, and starts that much sooner.
 */
export class PodSandbox {
  /** While the pause container is known to run. */
  network: NetworkNamespace | undefined;
  readonly #podUid: string;
  readonly #containers: Containers;
  readonly #networks: PodNetworks;

  constructor(podUid: string, containers: Containers, networks: PodNetworks) {
    this.#podUid = podUid;
    this.#containers = containers;
    this.#networks = networks;
  }

  get #name(): string {
    return this.#containers.nameOf(this.#podUid, ROLE);
  }

  /** Looks for the pause container. Resolves to undefined if there has been none. */
  async isRunning(): Promise<boolean | undefined> {
    const state = await this.#containers.stateOf(this.#name);
    const id = `${this.#podUid} ${state?.StartedAt}`;
    const wasKnown = this.network !== undefined;
    if (!state?.Running) this.network = undefined;
    else if (this.network?.id !== id) this.network = new NetworkNamespace(id, state.Pid);
    return state?.Running ?? (wasKnown ? false : undefined);
  }

  /** Resolves to the part of a container's configuration that puts it in the pod. Calls must not overlap. */
  async provide({ sandbox, containers, services }: wire.PodSpec): Promise<Config> {
    const isShared =
      containers.length > 1 || sandbox.sharePid || (services.length > 0 && !sandbox.hostNetwork);
    if (!this.network && !isShared) return this.#newNamespaces(sandbox);
    if (!this.network) await this.#startPause(sandbox);
    const pause = `container:${this.#name}`;
    const { hostNetwork, hostIpc, hostPid, sharePid } = sandbox;
    const sharedName = this.#containers.client.isPodman ? pause : undefined;
    return {
      HostConfig: {
        NetworkMode: hostNetwork ? 'host' : pause,
        // With Docker the host name goes with the network.
        UTSMode: hostNetwork ? 'host' : sharedName,
        IpcMode: hostIpc ? 'host' : pause,
        PidMode: hostPid ? 'host' : sharePid ? pause : undefined,
      },
    };
  }

  async #newNamespaces(sandbox: Sandbox): Promise<Config> {
    const { hostNetwork, hostIpc, hostPid, ranges = [], sysctls } = sandbox;
    const network = hostNetwork
      ? { HostConfig: { NetworkMode: 'host', UTSMode: 'host' } }
      : ownNetwork(sandbox, await this.#networks.attach(this.#podUid, ranges));
    const others = {
      IpcMode: hostIpc ? 'host' : 'shareable',
      PidMode: hostPid ? 'host' : undefined,
      Sysctls: sysctls,
    };
    return { ...network, HostConfig: { ...network.HostConfig, ...others } };
  }

  async #startPause(sandbox: Sandbox): Promise<void> {
    // What is left of the last one may hold the pod's address, and Podman keeps a container that others have joined.
    await this.clear();
    const namespaces = await this.#newNamespaces(sandbox);
    const config: Config = {
      ...namespaces,
      Image: await providePauseImage(this.#containers.client),
      Entrypoint: [PAUSE_PROGRAM],
      User: '65535:65535',
      HostConfig: { ...namespaces.HostConfig, CapDrop: ['ALL'], LogConfig: { Type: 'none' } },
    };
    await this.#containers.start(await this.#containers.create(this.#podUid, ROLE, config));
    if (!(await this.isRunning())) throw new Error('the pause container ended at once');
  }

  /** Removes all of the pod's containers, the pause container last. */
  async clear(): Promise<void> {
    const listed = await this.#containers.list(this.#podUid);
    const isPause = (names: string[]): boolean => names.some((name) => name.endsWith(ROLE));
    for (const { Id, Names } of listed) if (!isPause(Names)) await this.#containers.remove(Id);
    if (listed.some(({ Names }) => isPause(Names))) await this.#containers.remove(this.#name);
    this.network = undefined;
  }
}
