import type { InterpreterContext } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import { BD_SEQ } from './birth.ts';
import { rebirthCommand } from './command.ts';
import { Endpoint, UNBORN } from './endpoint.ts';
import { readingsOf } from './readings.ts';
import { Rebirths } from './rebirths.ts';
import type { Payload } from './schema.ts';
import { type Address, commandTopic } from './topic.ts';

/** On a site's broker the primary host sees the same gap, and one rebirth serves us both. */
const SHARED_DELAY_MS = 5000;
/** In a rebirth, the devices stay available until no DBIRTH has come for so long. */
const DBIRTH_SILENCE_MS = 10_000;

export function bdSeqOf({ metrics }: Payload): string | undefined {
  const metric = metrics.find(({ name }) => name === BD_SEQ);
  return (metric?.long ?? metric?.int)?.toString();
}

const fingerprintOf = ({ payload }: StockMessage): string => payload.toString('base64', 0, 256);

/** An edge node's Sparkplug session: its births and deaths, and the order of its messages. */
export class EdgeNode {
  readonly own: Endpoint;
  readonly devices = new Map<string, Endpoint>();
  readonly rebirths: Rebirths;
  /** Of its latest NBIRTH. */
  bdSeq: string | undefined;
  /** Something has been missed since then. */
  needsRebirth = false;
  readonly #context: InterpreterContext;
  #seq: number | undefined;
  /** A birth was over a limit, so data without a birth is no reason to ask for it again. */
  #hasRefused = false;
  /** That of its latest connection. */
  #will: string | undefined;
  #dbirthTimer: NodeJS.Timeout | undefined;

  constructor(context: InterpreterContext, id: string, address: Address) {
    this.#context = context;
    this.own = new Endpoint(context, id, address);
    this.rebirths = new Rebirths(
      (signal) => context.send(commandTopic(address), rebirthCommand(this.own.rebirthAlias), signal),
      context.isShared ? SHARED_DELAY_MS : 0,
    );
  }

  /** A new one is not among `devices` until it is put there. */
  device(name: string): Endpoint {
    const known = this.devices.get(name);
    return (
      known ?? new Endpoint(this.#context, `${this.own.id}/${name}`, { ...this.own.address, device: name })
    );
  }

  /** Each connection begins with births: [message-flow-device-birth-publish-nbirth-wait] */
  connected(will: StockMessage): void {
    this.#will = fingerprintOf(will);
    this.own.deaths++;
    this.#end(UNBORN, UNBORN);
  }

  nodeBirth(payload: Payload): void {
    const bdSeq = bdSeqOf(payload);
    // A rebirth keeps it [operational-behavior-data-commands-rebirth-action-3], so we have missed a death.
    if (this.own.isAvailable && bdSeq !== this.bdSeq) this.#died();
    this.bdSeq = bdSeq;
    // Any will do: [payloads-nbirth-seq]
    this.#seq = payload.seq;
    this.needsRebirth = false;
    this.#hasRefused = false;
    this.stop();
    for (const device of this.devices.values()) device.expire();
    if (this.devices.size > 0)
      this.#dbirthTimer = setTimeout(() => this.#endUnborn(), DBIRTH_SILENCE_MS).unref();
    this.#bear(this.own, payload);
  }

  deviceBirth(name: string, payload: Payload): void {
    if (!this.#follows(payload)) return;
    const device = this.device(name);
    this.#dbirthTimer?.refresh();
    this.#bear(device, payload);
    this.devices.set(name, device);
  }

  data(name: string | undefined, payload: Payload): void {
    if (!this.#follows(payload)) return;
    const endpoint = name === undefined ? this.own : this.devices.get(name);
    if (!endpoint?.metrics) return this.#lacksBirth();
    const { values, hasUnknown } = readingsOf(payload.metrics, endpoint.metrics);
    endpoint.report(values);
    // [operational-behavior-data-publish-nbirth] [operational-behavior-data-publish-dbirth]
    if (hasUnknown) this.missed();
  }

  /** [operational-behavior-edge-node-termination-host-action-ddeath-devices-offline] */
  deviceDeath(name: string, payload: Payload): void {
    this.#follows(payload);
    const device = this.devices.get(name);
    if (!device) return;
    device.deaths++;
    device.setOffline('its edge node says that it is offline');
  }

  /** [operational-behavior-edge-node-termination-host-action-ndeath-devices-offline] */
  nodeDeath(message: StockMessage, bdSeq: string | undefined): void {
    if (!this.#isStale(message, bdSeq)) this.#died();
  }

  /** The aliases of the birth before it may now mean something else. */
  unreadableBirth(name: string | undefined): void {
    const why = 'its birth cannot be read';
    if (name === undefined) this.#end(why, "its edge node's birth cannot be read");
    else this.devices.get(name)?.setOffline(why);
  }

  missed(): void {
    this.needsRebirth = true;
    this.rebirths.need();
  }

  /** Ends its timers. */
  stop(): void {
    this.rebirths.cancel();
    clearTimeout(this.#dbirthTimer);
    this.#dbirthTimer = undefined;
  }

  /** Whether it is the death of an earlier connection: [payloads-ndeath-bdseq] */
  #isStale(message: StockMessage, bdSeq: string | undefined): boolean {
    // The gateway knows whose will it is, also of a node that does not count its connections.
    if (message.isWill && this.#will !== undefined) return fingerprintOf(message) !== this.#will;
    return this.own.isAvailable && bdSeq !== undefined && this.bdSeq !== undefined && bdSeq !== this.bdSeq;
  }

  /**
   * Whether the node is born. Checks the order: [payloads-sequence-num-incrementing]. One broker does not reorder, so
   * there is no waiting for what is missing [operational-behavior-host-reordering-rebirth].
   */
  #follows({ seq }: Payload): boolean {
    if (!this.own.metrics) {
      this.#lacksBirth();
      return false;
    }
    const isGap = seq !== undefined && this.#seq !== undefined && (seq - this.#seq - 1) % 256 !== 0;
    this.#seq = seq;
    if (isGap || this.needsRebirth) this.missed();
    return true;
  }

  #lacksBirth(): void {
    if (!this.#hasRefused) this.missed();
  }

  #bear(endpoint: Endpoint, { metrics }: Payload): void {
    try {
      endpoint.born(metrics);
    } catch (error) {
      this.#hasRefused = true;
      throw error;
    }
  }

  #endUnborn(): void {
    this.#dbirthTimer = undefined;
    for (const device of this.devices.values())
      if (device.isAvailable && !device.metrics) device.setOffline("it was not among its edge node's births");
  }

  #died(): void {
    this.own.deaths++;
    this.#end('it is offline', 'its edge node is offline');
  }

  #end(why: string, whyDevices: string): void {
    this.stop();
    this.#hasRefused = false;
    this.own.setOffline(why);
    for (const device of this.devices.values()) device.setOffline(whyDevices);
  }
}
