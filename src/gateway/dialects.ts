import type { Connection } from '../broker/connection.ts';
import type { TopicScheme } from '../broker/topic-scheme.ts';
import type { Dialect, DialectContext, DialectFactory } from '../dialects/dialect.ts';
import { jsonDialect } from '../dialects/motelet/json/dialect.ts';
import { protobufDialect } from '../dialects/motelet/protobuf.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';

/** What a gateway speaks. Where the topics of two overlap, the earlier one has them. */
export const BUILT_IN_DIALECTS: readonly DialectFactory[] = [protobufDialect, jsonDialect];

/** Joins the brokers to the virtual nodes: each connection becomes a session of the dialect whose topics it uses. */
export class Dialects {
  readonly schemes: TopicScheme[];
  readonly #byScheme: Map<TopicScheme, Dialect>;
  readonly #virtualNodes: VirtualNodes;

  constructor(
    factories: readonly DialectFactory[],
    virtualNodes: VirtualNodes,
    context: Omit<DialectContext, 'admit'>,
  ) {
    const admit = (connection: Connection): boolean => virtualNodes.admission.admit(connection);
    const dialects = factories.map((create) => create({ ...context, admit }));
    this.schemes = dialects.map(({ topics }) => topics);
    this.#byScheme = new Map(dialects.map((dialect) => [dialect.topics, dialect]));
    this.#virtualNodes = virtualNodes;
    virtualNodes.onChange(({ virtual, what }) => {
      if (what === 'removed') for (const dialect of dialects) dialect.forget?.(virtual.key);
    });
  }

  connected(connection: Connection, scheme: TopicScheme): void {
    const dialect = this.#byScheme.get(scheme) as Dialect;
    this.#virtualNodes.admission.connected(connection, () => dialect.open(connection));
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
