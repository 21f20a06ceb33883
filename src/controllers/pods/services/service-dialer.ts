import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { keyOf } from '../../../kube/objects.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { VirtualNodes } from '../../../registry/virtual-nodes.ts';
import { resetConnection } from '../../../protocol/reset-connection.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import { tenancyObstacle } from '../tenancy.ts';
import { listedServices, reachableService, tcpPorts, type ListedService } from './listed-services.ts';
import { ServiceEndpoints, type Endpoint } from './service-endpoints.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { ServiceDial } from '../../../session/services.ts';
import { subscribeOrClose } from '../../../session/internal-error.ts';

/** Half of a device's streams, so that its pods cannot lock kubectl out. */
const MAX_CONNECTIONS = 128;
const CONNECT_MS = 5000;
const MAX_ATTEMPTS = 3;

/** Its message may be told to the device. */
class DialError extends Error {}

interface Connection {
  key: string;
  ending: AbortController;
}

async function dialAny(endpoints: Endpoint[], signal: AbortSignal): Promise<Socket | undefined> {
  const first = randomInt(endpoints.length || 1);
  for (const endpoint of [...endpoints.slice(first), ...endpoints.slice(0, first)].slice(0, MAX_ATTEMPTS)) {
    if (signal.aborted) break;
    const socket = connect({ ...endpoint, allowHalfOpen: true, noDelay: true, keepAlive: true });
    // The signal would close an open connection cleanly, which must be reset.
    // Nor is it joined to the timeout: on Node.js 20, AbortSignal.any lets that be collected before it fires.
    const giveUp = (): void => void socket.destroy(signal.reason as Error);
    signal.addEventListener('abort', giveUp);
    try {
      await once(
        socket.on('error', () => {}),
        'connect',
        { signal: AbortSignal.timeout(CONNECT_MS) },
      );
      return socket;
    } catch {
      socket.destroy();
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }
  return undefined;
}

/** Connects devices to the Services that their EdgeDevices list, and to nothing else. */
export class ServiceDialer {
  readonly #cluster: Cluster;
  readonly #endpoints: ServiceEndpoints;
  readonly #followed = new WeakSet<DeviceSession>();
  readonly #open = new Map<VirtualNode, Set<Connection>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#endpoints = new ServiceEndpoints(cluster);
  }

  /** Connections end with their sessions. */
  serve(virtualNodes: VirtualNodes): void {
    virtualNodes.onChange(({ virtual, what }) => {
      if (what === 'spec') this.#review(virtual);
      if (what === 'presence') this.#follow(virtual);
    });
    this.#cluster.namespaces.onChange(() => this.#open.forEach((_, virtual) => this.#review(virtual)));
  }

  #follow(virtual: VirtualNode): void {
    const { session } = virtual;
    if (!session?.services || this.#followed.has(session)) return;
    this.#followed.add(session);
    subscribeOrClose(session, session.services.dials$, (dial) => void this.#connect(virtual, dial));
  }

  #listed({ device }: VirtualNode, key: string): ListedService | undefined {
    return listedServices(device).find((metadata) => keyOf({ metadata }) === key);
  }

  /** A permission that is withdrawn ends the connections that were made under it. */
  #review(virtual: VirtualNode): void {
    for (const { key, ending } of this.#open.get(virtual) ?? []) {
      const namespace = this.#listed(virtual, key)?.namespace;
      if (!namespace || tenancyObstacle(virtual.device, namespace, this.#cluster.namespaces.get(namespace)))
        ending.abort();
    }
  }

  async #connect(virtual: VirtualNode, dial: ServiceDial): Promise<void> {
    const open = this.#open.get(virtual) ?? new Set();
    const connection = { key: dial.key, ending: new AbortController() };
    const { signal } = connection.ending;
    this.#open.set(virtual, open.add(connection));
    try {
      if (open.size > MAX_CONNECTIONS)
        throw new DialError(`the device has its limit of ${MAX_CONNECTIONS} connections to Services`);
      const socket = await this.#dial(virtual, dial, signal);
      socket.on('error', () => connection.ending.abort());
      await dial.accept(socket, signal).then(
        () => socket.destroySoon(),
        () => resetConnection(socket),
      );
    } catch (error) {
      dial.reject(error instanceof DialError ? messageOf(error) : 'the gateway cannot look the Service up');
    } finally {
      open.delete(connection);
      if (open.size === 0) this.#open.delete(virtual);
    }
  }

  async #dial(virtual: VirtualNode, { key, port }: ServiceDial, signal: AbortSignal): Promise<Socket> {
    const listed = this.#listed(virtual, key);
    if (!listed) throw new DialError(`the EdgeDevice's spec.services does not list ${key}`);
    const asker = { device: virtual.device, namespaces: this.#cluster.namespaces };
    const service = await reachableService(listed, asker, () => this.#endpoints.service(listed));
    if (typeof service === 'string') throw new DialError(service);
    const servicePort = tcpPorts(service).find((each) => each.port === port);
    if (!servicePort) throw new DialError(`Service ${key} has no TCP port ${port}`);
    const socket = await dialAny(await this.#endpoints.of(listed, servicePort.name), signal);
    if (!socket) throw new DialError(`no ready endpoint of Service ${key} answers on port ${port}`);
    return socket;
  }
}
