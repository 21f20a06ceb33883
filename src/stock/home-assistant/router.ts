import { matchesFilter } from '../../protocol/topic-filter.ts';
import type { Payload } from './config/payload.ts';

export interface Reader {
  /** A topic filter. */
  readonly topic: string;
  /** Never throws. */
  read(payload: Payload): void;
}

const NONE: readonly Reader[] = [];
const lastLevel = (topic: string): string => topic.slice(topic.lastIndexOf('/') + 1);

/** Finds the readers of a topic, in the order in which they were added. */
export class Router {
  readonly #byTopic = new Map<string, readonly Reader[]>();
  /** Those with a wildcard, by their last level: OpenMQTTGateway has a `+/+/BTtoMQTT/<address>` for each sensor. */
  #byLastLevel: Map<string, readonly Reader[]> | undefined;

  add(reader: Reader): void {
    const { index, key } = this.#placeOf(reader);
    index.set(key, (index.get(key) ?? NONE).concat(reader));
  }

  delete(reader: Reader): void {
    const { index, key } = this.#placeOf(reader);
    const others = index.get(key)?.filter((each) => each !== reader) ?? NONE;
    if (others.length > 0) index.set(key, others);
    else index.delete(key);
  }

  readersOf(topic: string): readonly Reader[] {
    const exact = this.#byTopic.get(topic) ?? NONE;
    const wild = this.#byLastLevel;
    if (!wild?.size) return exact;
    const candidates = [lastLevel(topic), '+', '#'].flatMap((level) => wild.get(level) ?? NONE);
    return exact.concat(candidates.filter((each) => matchesFilter(each.topic, topic)));
  }

  #placeOf({ topic }: Reader): { index: Map<string, readonly Reader[]>; key: string } {
    return /[+#]/.test(topic)
      ? { index: (this.#byLastLevel ??= new Map()), key: lastLevel(topic) }
      : { index: this.#byTopic, key: topic };
  }
}
