import type { Connection } from '../broker/connection.ts';
import type { TopicScheme } from '../broker/topic-scheme.ts';
import type { TopicSpace } from '../broker/topic-space.ts';
import type { Dialect, DialectContext, DialectFactory } from '../dialects/dialect.ts';
import { jsonDialect } from '../dialects/motelet/json/dialect.ts';
import { protobufDialect } from '../dialects/motelet/protobuf.ts';
import { stockDialect, type SpaceDialect } from '../dialects/stock/dialect.ts';
import type { KubeClient } from '../kube/client.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';

/** What a gateway speaks. Where the topics of two overlap, the earlier one has them. */
export const BUILT_IN_DIALECTS: readonly DialectFactory[] = [protobufDialect, jsonDialect];

/**
 * Joins the brokers to the virtual nodes: each connection becomes a session of the dialect whose topics it uses, and
 * each topic space one of the stock dialects.
 */
export class Dialects {
  readonly schemes: TopicScheme[];
  readonly #byScheme: Map<TopicScheme, Dialect>;
  readonly #stock: SpaceDialect;
  readonly #virtualNodes: VirtualNodes;

  constructor(
    factories: readonly DialectFactory[],
    virtualNodes: VirtualNodes,
    { client, ...context }: Omit<DialectContext, 'admit'> & { client: KubeClient },
  ) {
    const admit = (connection: Connection): boolean => virtualNodes.admission.admit(connection);
    const dialects = factories.map((create) => create({ ...context, admit }));
    this.schemes = dialects.map(({ topics }) => topics);
    this.#byScheme = new Map(dialects.map((dialect) => [dialect.topics, dialect]));
    this.#stock = stockDialect({ faults: context.faults, client });
    this.#virtualNodes = virtualNodes;
    virtualNodes.onChange(({ virtual, what }) => {
      if (what === 'removed') for (const dialect of [...dialects, this.#stock]) dialect.forget?.(virtual.key);
    });
  }

  connected(connection: Connection, scheme: TopicScheme): void {
    const dialect = this.#byScheme.get(scheme) as Dialect;
    this.#virtualNodes.admission.connected(connection, () => dialect.open(connection));
  }

  opened(space: TopicSpace): void {
    this.#virtualNodes.admission.opened(space, (device) => this.#stock.open(space, device));
  }

  /** For a gateway that stops, once its devices have left. Never rejects. */
  flush(): Promise<void> {
    return this.#stock.flush();
  }

  async relay(publisher: Connection, payload: Uint8Array, scheme: TopicScheme): Promise<boolean> {
    return this.#byScheme.get(scheme)?.relay?.(publisher, payload) ?? false;
  }

  /** Undefined if no dialect knows the verb. */
  answer(verb: string, body: Buffer): Buffer | undefined {
    for (const dialect of this.#byScheme.values()) {
      const answer = dialect.answerReplica?.(verb, body);
      if (answer) return answer;
    }
    return undefined;
  }
}
