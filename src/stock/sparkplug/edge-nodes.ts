import { LimitError } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS } from '../limits.ts';
import { EdgeNode } from './edge-node.ts';
import type { Endpoint } from './endpoint.ts';
import { SPARKPLUG_LIMITS } from './limits.ts';
import { parseStored } from './stored.ts';
import type { Address } from './topic.ts';

export interface Located {
  node: EdgeNode;
  endpoint: Endpoint;
}

/** The edge nodes of one topic space, and the ids of their things. */
export class EdgeNodes {
  readonly #context: InterpreterContext;
  /** By group and name: [topic-structure-namespace-unique-edge-node-descriptor] */
  readonly #byDescriptor = new Map<string, EdgeNode>();
  readonly #byId = new Map<string, EdgeNode>();

  constructor(context: InterpreterContext) {
    this.#context = context;
  }

  values(): EdgeNode[] {
    return [...this.#byId.values()];
  }

  /** Describes what the memo knows. One that cannot be described now may be at its next birth. */
  restore(): void {
    for (const [id, text] of this.#context.memo.entries()) {
      const stored = parseStored(text);
      if (!stored) continue;
      const { device } = stored.address;
      try {
        const node = this.at(stored.address, device === undefined ? id : id.slice(0, -device.length - 1));
        const endpoint = device === undefined ? node.own : node.device(device);
        endpoint.restore(stored);
        if (device !== undefined) node.devices.set(device, endpoint);
      } catch (error) {
        if (!(error instanceof LimitError)) throw error;
      }
    }
  }

  get({ group, node }: Address): EdgeNode | undefined {
    return this.#byDescriptor.get(`${group}/${node}`);
  }

  /** Creates it if it is new. Throws a LimitError. */
  at(address: Address, id?: string): EdgeNode {
    return this.get(address) ?? this.#add(address, id ?? this.#idFor(address));
  }

  locate(id: string): Located | undefined {
    const self = this.#byId.get(id);
    if (self) return { node: self, endpoint: self.own };
    const slash = id.lastIndexOf('/');
    const node = this.#byId.get(id.slice(0, slash));
    const endpoint = node?.devices.get(id.slice(slash + 1));
    return node && endpoint && { node, endpoint };
  }

  /** An edge node takes its devices along. One that is alive would not be born again, so it stays. */
  forget(id: string): void {
    const located = this.locate(id);
    if (!located || located.endpoint.isAvailable) return;
    const { node, endpoint } = located;
    for (const gone of endpoint === node.own ? [...node.devices.values(), endpoint] : [endpoint]) {
      if (gone.address.device !== undefined) node.devices.delete(gone.address.device);
      this.#context.memo.delete(gone.id);
      this.#context.remove(gone.id);
    }
    if (endpoint !== node.own) return;
    node.stop();
    this.#byId.delete(id);
    this.#byDescriptor.delete(`${endpoint.address.group}/${endpoint.address.node}`);
  }

  /** A login is nearly always one edge node, so its group is left out unless that name is taken. No name has a plus. */
  #idFor({ group, node }: Address): string {
    if (this.#context.isShared) return `${group}/${node}`;
    return this.#byId.has(node) ? `${group}+${node}` : node;
  }

  #add({ group, node }: Address, id: string): EdgeNode {
    if (this.#byId.size >= SPARKPLUG_LIMITS.edgeNodes)
      throw new LimitError(`it is over the limit of ${SPARKPLUG_LIMITS.edgeNodes} edge nodes`);
    if (group.length + node.length >= STOCK_LIMITS.idLength)
      throw new LimitError(`it is over the limit of ${STOCK_LIMITS.idLength} characters in an id`);
    const edgeNode = new EdgeNode(this.#context, id, { group, node });
    this.#byDescriptor.set(`${group}/${node}`, edgeNode);
    this.#byId.set(id, edgeNode);
    return edgeNode;
  }
}
