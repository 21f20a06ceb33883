import type { Socket } from 'node:net';
import type { wire } from '../../../src/protocol/envelope.ts';
import { overlap } from '../../../src/protocol/ip-range.ts';
import type { Network } from './network-namespace.ts';
import { redirect } from './redirect.ts';
import type { ServiceTunnels } from './service-tunnels.ts';

interface Port {
  /** Resolves to what closes it. */
  opened: Promise<() => Promise<void>>;
  /** Pods in the device's network share a port. */
  users: Set<string>;
}

/** The loopback ports on which pods find the cluster's Services. */
export class ServicePorts {
  readonly #tunnels: ServiceTunnels;
  /** The next job of a series wants the rule that the last one is just removing. */
  #closing = Promise.resolve();
  readonly #ports = new Map<string, Port>();

  constructor(tunnels: ServiceTunnels) {
    this.#tunnels = tunnels;
  }

  /** Gives the pod these Services and no others. Resolves to what went wrong; a later call tries that again. */
  async offer(podUid: string, services: wire.Service.$Properties[], network: Network): Promise<string[]> {
    // Whatever the gateway says, nothing but the loopback is listened on.
    const local = services.filter(({ address = '' }) => overlap('127.0.0.0/8', address));
    const wanted = local.flatMap(({ key = '', address = '', ports = [] }) =>
      ports.map((port) => ({ key, address, port, id: `${network.id} ${key} ${address}:${port}` })),
    );
    this.withdraw(podUid, new Set(wanted.map(({ id }) => id)));
    const outcomes = wanted.map(async ({ id, key, address, port }) => {
      const accept = (socket: Socket): void => this.#tunnels.open(socket, key, port);
      const open = async (): Port['opened'] => {
        await this.#closing;
        const detour = await redirect(network.enter, address, port);
        const server = await network.listen(address, detour.port);
        server
          .on('connection', accept)
          .on('error', () => {})
          .unref();
        return () => {
          server.close();
          return detour.remove();
        };
      };
      const shared = this.#ports.get(id) ?? { opened: open(), users: new Set<string>() };
      this.#ports.set(id, shared);
      shared.users.add(podUid);
      try {
        await shared.opened;
        return [];
      } catch (error) {
        if (this.#ports.get(id) === shared) this.#ports.delete(id);
        return [`Port ${port} of Service ${key} cannot be offered: ${(error as Error).message}`];
      }
    });
    return (await Promise.all(outcomes)).flat();
  }

  /** For another agent that is to have the ports while this process lives on. */
  close(): Promise<void> {
    for (const { users } of this.#ports.values()) for (const podUid of users) this.withdraw(podUid);
    return this.#closing;
  }

  withdraw(podUid: string, except = new Set<string>()): void {
    for (const [id, { opened, users }] of this.#ports) {
      if (except.has(id) || !users.delete(podUid) || users.size > 0) continue;
      this.#ports.delete(id);
      this.#closing = Promise.allSettled([this.#closing, opened.then((close) => close())]).then(() => {});
    }
  }
}
