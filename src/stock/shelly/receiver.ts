import type { StockMessage } from '../message.ts';
import { Announcer } from './announcer.ts';
import type { Connection, Device } from './device.ts';
import type { Devices } from './devices.ts';
import { parseObject, textAt, type Json } from './components/json.ts';
import { isAnnouncement, notificationIn, SHARED_COMMAND, splitTopic } from './topics.ts';

/** Takes each message to its device. */
export class Receiver {
  readonly #devices: Devices;
  readonly #announcer: Announcer | undefined;

  constructor(devices: Devices) {
    this.#devices = devices;
    this.#announcer = devices.context.isShared ? new Announcer(devices.context) : undefined;
  }

  /** Returns whether it was a Shelly's, or for one. */
  receive({ topic, payload, isRetained }: StockMessage): boolean {
    const devices = this.#devices;
    const { prefix, suffix } = splitTopic(topic) ?? {};
    if (!prefix || !suffix) return devices.rpc.receive(topic, payload) || topic === SHARED_COMMAND;
    if (suffix === 'online') return this.#online(prefix, String(payload));
    // A Shelly retains nothing else.
    if (isRetained) return false;
    if (suffix === 'events/rpc') return this.#notified(prefix, payload);
    if (suffix === 'announce') return isAnnouncement(payload) && !!this.#connect(devices.open(prefix));
    const device = devices.at(prefix);
    if (device?.connection?.isIdentified && !device.connection.conflict)
      device.takeStatus({ [suffix.slice('status/'.length)]: parseObject(payload) }, false);
    return device !== undefined;
  }

  #connect(device: Device): Connection {
    const connection = this.#devices.connect(device);
    connection.hasBirth ||= this.#announcer?.forget(device.prefix);
    return connection;
  }

  #online(prefix: string, word: string): boolean {
    const devices = this.#devices;
    const device = devices.at(prefix);
    if (!device) {
      if (word === 'true') this.#announcer?.askAbout(prefix);
      else this.#announcer?.forget(prefix);
      return false;
    }
    if (word === 'false') devices.offline(device);
    // Its owner has cleared the retained message.
    else if (word === '' && !device.connection) devices.remove(device);
    else if (word === 'true') {
      // A broker need not send the will of a connection that a new one replaces.
      const { connection } = device;
      (connection && !connection.hasBirth ? connection : devices.reconnect(device)).hasBirth = true;
    }
    return true;
  }

  #notified(prefix: string, payload: Buffer): boolean {
    const devices = this.#devices;
    const frame = notificationIn(payload);
    if (!frame && devices.at(prefix)) throw new Error('it is no notification');
    if (!frame) return false;
    const src = textAt(frame, 'src');
    // The first look may put another device under the prefix.
    if (devices.open(prefix).identify(src) || devices.open(prefix).identify(src))
      this.#take(devices.open(prefix), frame);
    return true;
  }

  #take(device: Device, { method, params }: Json): void {
    const isWhole = method === 'NotifyFullStatus';
    // One that has been told to sleep has a few more things to say.
    const connection = device.isSleeper && !isWhole ? device.connection : this.#connect(device);
    if (connection) {
      connection.isIdentified = true;
      connection.doesNotify = true;
    }
    if (method === 'NotifyEvent') device.takeEvents(params);
    else device.takeStatus(params, isWhole);
    // On a slow link it may be asleep again before it hears a request.
    if (!device.facts && device.isSleeper) device.publish({ wakeSeconds: connection?.sys?.wakeSeconds });
    this.#devices.heard(device);
  }
}
