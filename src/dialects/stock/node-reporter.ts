import { isSame } from '../../kube/difference.ts';
import { printable } from '../../protocol/text.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import { MAX_SEEN_TOPICS } from '../../resources/edge-device.ts';
import type { NodeInfo, NodeInfoUpdate } from '../../session/node-info.ts';
import type { StockHost } from '../../stock/host.ts';
import { STOCK_LIMITS } from '../../stock/limits.ts';
import { nodeInfoOf } from './node-info.ts';
import { sampleOf } from './sample.ts';

/** Each report costs writes, so a device that keeps changing its description or its topics has to wait. */
const REPORT_RATE = { burst: 8, perSecond: 1 / 60 };
/** For the rest of a burst of descriptions. */
const SETTLE_MS = 250;
const MAX_TOPIC_LENGTH = 256;

function addLatest(topics: Set<string>, topic: string): void {
  topics.delete(topic);
  topics.add(topic);
  const [oldest = ''] = topics;
  if (topics.size > MAX_SEEN_TOPICS + STOCK_LIMITS.unclaimed.topics) topics.delete(oldest);
}

/** Tells the gateway what a host knows of the device itself, whenever that has changed. */
export class NodeReporter {
  readonly #host: StockHost;
  readonly #emit: (update: NodeInfoUpdate) => void;
  readonly #rate = new TokenBucket(REPORT_RATE);
  readonly #subscriptions = new Set<string>();
  /** The topics that the status may list, oldest first. */
  readonly #shown: Set<string>;
  /** Those that no dialect took, until one did. */
  readonly #claimed = new Set<string>();
  #reported: NodeInfo | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(host: StockHost, emit: (update: NodeInfoUpdate) => void, shown: string[] = []) {
    this.#host = host;
    this.#shown = new Set(shown);
    this.#emit = emit;
  }

  subscribed(filter: string): void {
    if (this.#subscriptions.size >= MAX_SEEN_TOPICS || !this.#isPlain) return;
    this.#subscriptions.add(printable(filter, MAX_TOPIC_LENGTH));
    this.changed();
  }

  claimed(topic: string): void {
    if (!this.#shown.delete(topic) && !this.#host.unclaimed.get(topic)) return;
    addLatest(this.#claimed, topic);
    this.changed();
  }

  unclaimed(topic: string, isNew: boolean): void {
    if (this.#claimed.delete(topic) || isNew) this.changed();
  }

  /** Something may have. */
  changed(): void {
    if (this.#host.closed.aborted) return;
    this.#timer ??= setTimeout(() => this.flush(), SETTLE_MS + this.#rate.spend(0)).unref();
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const info = { ...nodeInfoOf(this.#host), mqtt: this.#mqtt() };
    if (isSame(info, this.#reported)) return;
    const isFull = !this.#reported;
    this.#reported = info;
    this.#rate.spend();
    this.#emit({ info, isFull });
  }

  get #isPlain(): boolean {
    return [...this.#host.interpreters.keys()].every((name) => name === 'plain');
  }

  #mqtt(): NodeInfo['mqtt'] {
    const latest = [...this.#host.unclaimed.values()]
      .filter(({ topic }) => !this.#claimed.has(topic))
      .slice(-MAX_SEEN_TOPICS);
    for (const { topic } of latest) addLatest(this.#shown, topic);
    return {
      problems: this.#host.problems.list,
      topics: latest.map(({ topic, payload }) => ({
        topic: printable(topic, MAX_TOPIC_LENGTH),
        sample: sampleOf(topic, payload),
      })),
      claimed: [...this.#claimed].map((topic) => printable(topic, MAX_TOPIC_LENGTH)),
      subscriptions: this.#isPlain ? [...this.#subscriptions] : undefined,
    };
  }
}
