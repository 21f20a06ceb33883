import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { keyOf } from '../../../kube/objects.ts';
import { nextStreamId } from '../../../dialects/motelet/command.ts';
import { type Link, type ServiceDial, linkOf } from '../../../dialects/motelet/link.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { VirtualNodes } from '../../../node/virtual-nodes.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { resetConnection } from '../../../protocol/reset-connection.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import { carryConnection } from '../streams/port-forward.ts';
import { tenancyObstacle } from '../tenancy.ts';
import { listedServices, reachableService, tcpPorts, type ListedService } from './listed-services.ts';
import { ServiceEndpoints, type Endpoint } from './service-endpoints.ts';

/** Half of a device's streams, so that its pods cannot lock kubectl out. */
const MAX_CONNECTIONS = 128;
const CONNECT_MS = 5000;
const MAX_ATTEMPTS = 3;

/** Its message may be told to the device. */
class Refusal extends Error {}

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
  readonly #followed = new WeakSet<Link>();
  readonly #open = new Map<VirtualNode, Set<Connection>>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#endpoints = new ServiceEndpoints(cluster);
  }

  /** Connections end with their links. */
  serve(virtualNodes: VirtualNodes): void {
    virtualNodes.changes$.subscribe(({ virtual, what }) => {
      if (what === 'spec') this.#review(virtual);
      if (what === 'presence') this.#follow(virtual);
    });
    this.#cluster.namespaces.onChange(() => this.#open.forEach((_, virtual) => this.#review(virtual)));
  }

  #follow(virtual: VirtualNode): void {
    const link = linkOf(virtual.session);
    if (!link?.can('pods') || this.#followed.has(link)) return;
    this.#followed.add(link);
    link.serviceDials$.subscribe((dial) => void this.#connect(virtual, link, dial));
  }

  #listed({ device }: VirtualNode, key: string): ListedService | undefined {
    return listedServices(device).find((metadata) => keyOf({ metadata }) === key);
  }

  /** A right that is withdrawn ends the connections that were made under it. */
  #review(virtual: VirtualNode): void {
    for (const { key, ending } of this.#open.get(virtual) ?? []) {
      const namespace = this.#listed(virtual, key)?.namespace;
      if (!namespace || tenancyObstacle(virtual.device, namespace, this.#cluster.namespaces.get(namespace)))
        ending.abort();
    }
  }

  async #connect(virtual: VirtualNode, link: Link, dial: ServiceDial): Promise<void> {
    const command = (refusal?: string): { kind: CmdKind; payload: Uint8Array } => ({
      kind: CmdKind.SERVICE_CONNECT,
      payload: encodeBody(wire.ServiceConnectCmd, { ticket: dial.ticket, refusal }),
    });
    const open = this.#open.get(virtual) ?? new Set();
    const connection = { key: dial.key, ending: new AbortController() };
    const { signal } = connection.ending;
    this.#open.set(virtual, open.add(connection));
    try {
      if (open.size > MAX_CONNECTIONS)
        throw new Refusal(`the device has its limit of ${MAX_CONNECTIONS} connections to Services`);
      const socket = await this.#dial(virtual, dial, signal);
      socket.on('error', () => connection.ending.abort());
      await carryConnection(link, { command: command(), connection: socket }, signal).then(
        () => socket.destroySoon(),
        () => resetConnection(socket),
      );
    } catch (error) {
      const refusal = error instanceof Refusal ? messageOf(error) : 'the gateway cannot look the Service up';
      link.channel.send(nextStreamId(), command(refusal));
    } finally {
      open.delete(connection);
      if (open.size === 0) this.#open.delete(virtual);
    }
  }

  async #dial(virtual: VirtualNode, { key, port }: ServiceDial, signal: AbortSignal): Promise<Socket> {
    const listed = this.#listed(virtual, key);
    if (!listed) throw new Refusal(`the EdgeDevice's spec.services does not list ${key}`);
    const asker = { device: virtual.device, namespaces: this.#cluster.namespaces };
    const service = await reachableService(listed, asker, () => this.#endpoints.service(listed));
    if (typeof service === 'string') throw new Refusal(service);
    const servicePort = tcpPorts(service).find((each) => each.port === port);
    if (!servicePort) throw new Refusal(`Service ${key} has no TCP port ${port}`);
    const socket = await dialAny(await this.#endpoints.of(listed, servicePort.name), signal);
    if (!socket) throw new Refusal(`no ready endpoint of Service ${key} answers on port ${port}`);
    return socket;
  }
}
