import { isObject } from '../json-object.ts';
import type { InterpreterContext } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import { discoveredIn } from './discovery.ts';
import { jsonIn } from './json.ts';
import { readCommand, readDiscovery, readLwt, readMessage, readSensors } from './messages.ts';
import type { Plug } from './plug.ts';
import type { Plugs } from './plugs.ts';
import { isBesideWill, isTelemetry } from './recognition.ts';
import {
  areSiblings,
  DISCOVERY,
  FALLBACK_FILTER,
  hasLevel,
  pathOf,
  topicsBeside,
  type Topics,
} from './topics.ts';

/** Finds the devices and their topics, which their owners can rename and reorder, and gives each its messages. */
export class Router {
  readonly #context: InterpreterContext;
  readonly #plugs: Plugs;
  /** The client that has connected last, and the path of its first subscription. */
  #joining: { will?: StockMessage; cmnd?: string; isDone?: boolean } = {};

  constructor(context: InterpreterContext, plugs: Plugs) {
    this.#context = context;
    this.#plugs = plugs;
  }

  receive(message: StockMessage): boolean {
    const { topic } = message;
    const path = pathOf(topic);
    const level = topic.slice(path.length);
    const plug = this.#plugs.at(path) ?? this.#ownerOf(message, path, level);
    if (!plug) return DISCOVERY.test(topic) ? this.#discover(message, level) : isTelemetry(message);
    const { stat, tele } = plug.topics;
    if (level === 'LWT' && path === tele) {
      // That is how an owner makes a broker forget a device.
      if (message.payload.length === 0 && plug.previous === 'LWT Offline') this.#plugs.remove(plug);
      else readLwt(plug, message);
    } else if (path === stat || path === tele) {
      readMessage(plug, path, level, message);
      // The only device cannot be another under a new name, so its values need not wait for its answers.
      if (plug.thing.id === undefined && this.#plugs.all.size === 1 && /^(STATE|SENSOR)$/.test(level))
        plug.admit();
    } else if (this.#context.isShared) readCommand(plug, level, message);
    return true;
  }

  /** A device subscribes to its own commands first, then to its groups', and then to its fallback topic. */
  subscribed(filter: string, will: StockMessage | undefined): void {
    if (!filter.endsWith('/#')) return;
    const path = pathOf(filter);
    const plug = this.#plugs.at(path);
    if (will !== this.#joining.will) this.#joining = { will };
    if (plug?.topics.cmnd === path) {
      this.#joining.isDone ||= will?.topic === `${plug.topics.tele}LWT`;
      this.#listens(plug);
    } else if (will && !this.#joining.isDone) this.#join(filter, will);
  }

  #join(filter: string, will: StockMessage): void {
    const joining = this.#joining;
    if (isBesideWill(filter, will)) joining.cmnd ??= pathOf(filter);
    if (!joining.cmnd || !(hasLevel(joining.cmnd, 'cmnd') || FALLBACK_FILTER.test(filter))) return;
    joining.isDone = true;
    const tele = pathOf(will.topic);
    this.#listens(this.#at({ ...(this.#plugs.at(tele)?.topics ?? topicsBeside(tele)), cmnd: joining.cmnd }));
  }

  #listens(plug: Plug): void {
    plug.hasSubscribed = true;
    plug.presence.heard();
  }

  /** For a message under no known device's topics. */
  #ownerOf(message: StockMessage, path: string, level: string): Plug | undefined {
    if (isTelemetry(message)) {
      // A broker keeps the will of every name that a device has ever had.
      const isAlive = level === 'LWT' ? String(message.payload) === 'Online' : !message.isRetained;
      return isAlive ? this.#plugs.add(topicsBeside(path)) : undefined;
    }
    if (this.#context.isShared || !/^(RESULT|STATUS\d*)$/.test(level)) return undefined;
    // Nothing but a reply shows a renamed prefix for replies.
    const plug = [...this.#plugs.all].find((each) => !each.hasReplied && areSiblings(each.topics.tele, path));
    if (plug) this.#plugs.retopic(plug, { ...plug.topics, stat: path });
    return plug;
  }

  #at(topics: Topics): Plug {
    const known = this.#plugs.at(topics.tele);
    if (known) this.#plugs.retopic(known, topics);
    if (known) return known;
    const plug = this.#plugs.add(topics);
    const lwt = this.#context.lastOn(`${topics.tele}LWT`);
    if (lwt) readLwt(plug, lwt);
    return plug;
  }

  #discover({ topic, payload, isRetained }: StockMessage, level: string): true {
    // An empty one says that discovery is off, and not that the device is gone.
    const json = jsonIn(payload);
    if (!json) return true;
    const owner = this.#plugs.withMac(topic.split('/')[2]);
    if (level === 'sensors') {
      if (owner && !isRetained && isObject(json.sn)) readSensors(owner, json.sn, 'part');
      return true;
    }
    const discovered = discoveredIn(json);
    // A stored one may name topics that its device has left.
    if (isRetained && owner && owner.topics.tele !== discovered.topics.tele) return true;
    const known = isRetained ? this.#plugs.at(discovered.topics.tele) : undefined;
    readDiscovery(known?.hasReplied ? known : this.#at(discovered.topics), discovered, isRetained);
    return true;
  }
}
