import type { InterpreterContext } from '../interpreter.ts';

/** For a node that subscribes with a wildcard, and so does not say whom it waits for. */
const DEFAULT_HOST_ID = 'motelet';
const FIRST_REPEAT_MS = 5000;
const MAX_REPEATS = 10;
const MAX_HOST_IDS = 8;

/** The topic that answers a subscription to STATE, in version 3.0 or 2.2. */
export function stateTopicFor(filter: string): string | undefined {
  const [, prefix, id] = /^((?:spBv1\.0\/)?STATE\/)([^/]+)(?:\/#)?$/.exec(filter) ?? [];
  return prefix && prefix + (id === '+' || id === '#' ? DEFAULT_HOST_ID : id);
}

/**
 * Plays whichever primary host a node waits for [message-flow-edge-node-birth-publish-phid-wait]. That is sound only
 * in a login's own topic space, where no other host can be, and where we are online for as long as the node is connected.
 */
export class PrimaryHost {
  readonly #context: InterpreterContext;
  readonly #isAccepted: () => boolean;
  /** By topic. */
  readonly #repeats = new Map<string, NodeJS.Timeout>();
  #timestamp = 0;

  constructor(context: InterpreterContext, isAccepted: () => boolean) {
    this.#context = context;
    this.#isAccepted = isAccepted;
  }

  subscribed(filter: string): void {
    const topic = stateTopicFor(filter);
    if (!topic || this.#context.isShared) return;
    if (topic.startsWith('STATE/')) this.#context.announce(topic, 'ONLINE', { retain: true });
    else this.#announce(topic, 0);
  }

  stop(): void {
    for (const timer of this.#repeats.values()) clearTimeout(timer);
  }

  /**
   * [host-topic-phid-birth-payload]. A node ignores a time before the last that it saw
   * [message-flow-edge-node-birth-publish-phid-wait-timestamp], which a replica with a faster clock may have sent. So
   * it is repeated, with the time of day, until a birth comes. A stored time would cost a write for each connection.
   */
  #announce(topic: string, repeats: number): void {
    this.#timestamp = Math.max(this.#timestamp, Date.now());
    const state = JSON.stringify({ online: true, timestamp: this.#timestamp });
    this.#context.announce(topic, state, { retain: true });
    clearTimeout(this.#repeats.get(topic));
    this.#repeats.delete(topic);
    if (repeats === MAX_REPEATS || this.#repeats.size === MAX_HOST_IDS) return;
    const repeat = (): void => {
      this.#repeats.delete(topic);
      if (!this.#isAccepted()) this.#announce(topic, repeats + 1);
    };
    this.#repeats.set(topic, setTimeout(repeat, FIRST_REPEAT_MS * 2 ** repeats).unref());
  }
}
