import { TokenBucket } from '../../protocol/token-bucket.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { BROKER_LOST, CUT_OFF, GOODBYE, REPLACED, type Connection } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { BrokerClient, type BrokerSettings } from './broker-client.ts';
import { BrokeredConnection } from './brokered-connection.ts';
import type { Cause } from '../../formats/cause.ts';
import type { Message, PresenceSign, TopicScheme } from '../topic-scheme.ts';

/** For a device that neither announces itself nor sends anything unasked. */
const PROBE_MS = { first: 1000, max: 60_000 };
const WILL: Cause = { reason: 'ConnectionLost', message: 'the broker sent its will' };
/** One that is online has connected anew, and all that was open on its old connection is gone. */
const CAUSES: Record<PresenceSign, Cause> = { online: REPLACED, offline: GOODBYE, will: WILL };
const TOO_WASTEFUL: Cause = {
  reason: 'StrayRate',
  message: `it sent more than the limit of ${BROKER_LIMITS.strayRate.perSecond} bytes a second that nobody listens to`,
};
/** The least that counts as stray output: for any message that nobody listens to, and for each new link. */
const STRAY_BYTES = { message: 1024, link: 256 * 1024 };

/** Before the next probe. One that was told to sleep may not have gone yet, and a replica that is cut off refuses again. */
const PAUSE_MS = new Map([
  [WILL, 0],
  [GOODBYE, PROBE_MS.max],
  [CUT_OFF, 10_000],
]);

/** The reasons for which a connection ends when its device sends too much. */
const FLOODS = ['MessageRate', TOO_WASTEFUL.reason, 'NotPaced'];

/** The rest of the gateway, as the external broker sees it. */
export interface ConnectionHandler {
  /** Of the dialects, in their order. */
  schemes: readonly TopicScheme[];
  /** It may refuse, by closing the connection. */
  connected(connection: Connection, scheme: TopicScheme): void;
  reachesBroker(isReached: boolean): void;
}

interface Line {
  device: string;
  topicNamespace: string;
  /** False for one that has gone to another replica. Its connection stays until that one has claimed it. */
  isWanted: boolean;
  isSubscribed: boolean;
  connection?: BrokeredConnection;
  /** It outlasts the connections, which a device can replace at will. */
  strayBytes: TokenBucket;
  probes: number;
  timer?: NodeJS.Timeout;
}

/**
 * Devices behind an existing broker. Their connections cannot be seen from here, so a link begins with any
 * live message, such as the answer to a probe, and ends with a will. A will is believed only until the next probe.
 */
export class ExternalBroker {
  readonly client: BrokerClient;
  readonly #handler: ConnectionHandler;
  readonly #telemetry: Telemetry;
  /** By topic namespace. */
  readonly #lines = new Map<string, Line>();
  readonly #byDevice = new Map<string, Line>();
  #arrivals = new TokenBucket(BROKER_LIMITS.arrivalRate);

  constructor(settings: BrokerSettings, handler: ConnectionHandler, telemetry: Telemetry) {
    this.#handler = handler;
    this.#telemetry = telemetry;
    const listener = {
      connected: () => {
        this.#arrivals = new TokenBucket(BROKER_LIMITS.arrivalRate);
        for (const line of this.#lines.values()) this.#openSoon(line);
        handler.reachesBroker(true);
      },
      lost: () => {
        for (const line of this.#lines.values()) this.#cut(line);
        handler.reachesBroker(false);
      },
      message: (topic: string, payload: Buffer) => this.#route({ topic, payload }),
    };
    this.client = new BrokerClient(settings, listener, telemetry.log);
  }

  /** Listens for the device on these topics; with none, no longer. Costs nothing if that is no change. */
  want(device: string, topicNamespace: string | undefined): void {
    const known = this.#byDevice.get(device);
    if (known) known.isWanted = known.topicNamespace === topicNamespace;
    if (known && !known.isWanted && (topicNamespace ?? !known.connection)) this.#remove(known);
    if (!topicNamespace || known?.isWanted) return;
    const rival = this.#lines.get(topicNamespace);
    if (rival) this.#remove(rival);
    const strayBytes = new TokenBucket(BROKER_LIMITS.strayRate);
    const line = { device, topicNamespace, isWanted: true, isSubscribed: false, strayBytes, probes: 0 };
    this.#lines.set(topicNamespace, line);
    this.#byDevice.set(device, line);
    this.#openSoon(line);
  }

  #remove(line: Line): void {
    if (this.#lines.get(line.topicNamespace) !== line) return;
    this.#lines.delete(line.topicNamespace);
    this.#byDevice.delete(line.device);
    this.#unsubscribe(line);
    this.#cut(line);
  }

  #filtersOf({ topicNamespace }: Line): string[] {
    return this.#handler.schemes.flatMap(({ brokered }) => brokered?.filters(topicNamespace) ?? []);
  }

  #unsubscribe(line: Line): void {
    if (line.isSubscribed) this.client.unsubscribe(this.#filtersOf(line));
    line.isSubscribed = false;
  }

  #waste(line: Line, bytes: number): void {
    if (line.strayBytes.spend(Math.max(bytes, STRAY_BYTES.message)) === 0 || !line.isSubscribed) return;
    this.#telemetry.faults.report(TOO_WASTEFUL.reason, line.device, TOO_WASTEFUL.message);
    if (line.connection) line.connection.close(TOO_WASTEFUL);
    else this.#mute(line);
  }

  /** All devices share our connection, and a broker drops a subscriber that falls behind, or its messages. */
  #mute(line: Line): void {
    this.#unsubscribe(line);
    clearTimeout(line.timer);
    line.timer = setTimeout(() => this.#openSoon(line), BROKER_LIMITS.muteMs);
  }

  #cut(line: Line): void {
    line.isSubscribed = false;
    line.connection?.close(BROKER_LOST);
    clearTimeout(line.timer);
  }

  #openSoon(line: Line): void {
    if (this.client.isConnected) line.timer = setTimeout(() => void this.#open(line), this.#arrivals.spend());
  }

  async #open(line: Line): Promise<void> {
    line.isSubscribed = true;
    const isGranted = await this.client.subscribe(this.#filtersOf(line));
    if (!line.isSubscribed) return;
    if (!isGranted)
      this.#telemetry.faults.report(
        'SubscriptionRefused',
        line.device,
        "the broker's ACL keeps the gateway from its topics",
      );
    line.probes = 0;
    this.#probe(line);
  }

  #probe(line: Line): void {
    if (line.connection) return;
    const probes = this.#handler.schemes.flatMap(
      ({ brokered }) => brokered?.probes(line.topicNamespace) ?? [],
    );
    for (const { topic, payload } of probes) this.client.publish(topic, payload);
    this.#probeAfter(line, PROBE_MS.first * 2 ** line.probes++);
  }

  #probeAfter(line: Line, delayMs: number): void {
    clearTimeout(line.timer);
    line.timer = setTimeout(
      () => this.#probe(line),
      Math.min(delayMs, PROBE_MS.max) * (0.8 + Math.random() / 5),
    );
  }

  #route(message: Message): void {
    for (const scheme of this.#handler.schemes) {
      const line = this.#lines.get(scheme.brokered?.namespaceOf(message.topic) ?? '');
      if (line?.isSubscribed) return this.#receive(line, scheme, message);
    }
  }

  #receive(line: Line, scheme: TopicScheme, message: Message): void {
    const { payload } = message;
    // An empty payload only clears a retained one.
    if (payload.length === 0) return this.#waste(line, 0);
    if (payload.length > BROKER_LIMITS.packetBytes) {
      this.#waste(line, payload.length);
      return this.#telemetry.faults.report(
        'PacketTooLarge',
        line.device,
        `a message is larger than the limit of ${BROKER_LIMITS.packetBytes} bytes`,
      );
    }
    this.#take(line, scheme, message);
  }

  #take(line: Line, scheme: TopicScheme, message: Message): void {
    const sign = scheme.brokered?.presenceIn(message);
    if (sign) line.connection?.close(CAUSES[sign]);
    const isNew = !line.connection && line.isWanted && (sign === undefined || sign === 'online');
    const connection = isNew ? this.#connect(line, scheme) : line.connection;
    if (!sign && connection?.scheme === scheme) connection.deliver(message);
    else this.#waste(line, message.payload.length);
    if (isNew) this.#waste(line, STRAY_BYTES.link);
  }

  #connect(line: Line, scheme: TopicScheme): BrokeredConnection {
    const identity = { device: line.device, topicNamespace: line.topicNamespace };
    const wasted = (bytes: number): void => this.#waste(line, bytes);
    const connection = new BrokeredConnection(this.client, { identity, scheme, wasted }, (cause) => {
      line.connection = undefined;
      line.probes = 1;
      if (!line.isWanted) this.#remove(line);
      else if (line.isSubscribed && FLOODS.includes(cause.reason)) this.#mute(line);
      else if (line.isSubscribed) this.#probeAfter(line, PAUSE_MS.get(cause) ?? PROBE_MS.first);
    });
    clearTimeout(line.timer);
    line.timer = undefined;
    line.connection = connection;
    this.#handler.connected(connection, scheme);
    return connection;
  }
}
