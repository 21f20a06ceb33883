// For the unit tests of Home Assistant's discovery.
import { write } from '../../../src/stock/commands.ts';
import { homeAssistant } from '../../../src/stock/home-assistant/dialect.ts';
import type { RecordedEvent } from './recording.ts';
import { NEVER, Site } from './site.ts';

export const DEVICE = { ids: 'box', name: 'Box' };

export class DiscoverySite extends Site {
  readonly #wills = new Map<number, { topic: string; payload: Buffer } | undefined>();

  constructor(options?: { isShared?: boolean }) {
    super([homeAssistant], options);
  }

  /** `key` is `<component>/[<node>/]<object>`. The entity belongs to DEVICE unless its config says otherwise. */
  config(key: string, config: object | string) {
    const isOwn = typeof config === 'string' || 'device' in config;
    this.publish(`homeassistant/${key}/config`, isOwn ? config : { dev: DEVICE, ...config });
  }

  /** Does what the device did. */
  play(events: RecordedEvent[]) {
    for (const each of events) {
      if (each.event === 'connect') {
        this.#wills.set(each.connection, each.will);
        this.join(each.will);
      }
      if (each.event === 'subscribe') for (const { topic } of each.filters) this.subscribe(topic);
      if (each.event === 'from-device') this.publish(each.topic, each.payload);
      if (each.event === 'disconnect') this.#wills.delete(each.connection);
      const will = each.event === 'close' && this.#wills.get(each.connection);
      if (will) this.publish(will.topic, will.payload, { isWill: true });
    }
  }

  get things() {
    return [...this.host.things.discovered().keys()];
  }

  get problems() {
    return [this.host, ...this.host.things.values()].flatMap(({ problems }) => problems.list);
  }

  /** Each as "<topic> <payload>". */
  get commands() {
    return this.sent.map(({ topic, text }) => `${topic} ${text}`);
  }

  get interpreter() {
    return this.host.use(homeAssistant) as Required<ReturnType<typeof homeAssistant.create>>;
  }

  properties(thing?: string) {
    return [...this.target(thing).thing.properties.keys()];
  }

  described(property: string, thing?: string) {
    return this.target(thing).thing.properties.get(property)!.description;
  }

  /** Resolves to the command that it has led to. */
  async write(property: string, text: string, thing?: string) {
    await write(this.target(thing), property, text, NEVER);
    return this.commands.at(-1);
  }
}

/** Resolves to what the promise is rejected with, as "<class>: <message>". */
export function failureOf(promise: Promise<unknown>) {
  return promise.then(
    () => 'no failure',
    (error: Error) => `${error.constructor.name}: ${error.message}`,
  );
}
