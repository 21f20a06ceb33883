import type { Duplex } from 'node:stream';
import type { Client, ConnectPacket, PublishPacket } from 'aedes';
import type {
  ConnectedClient,
  FailureKind,
  LoginResult,
  PacketHandler,
  PacketLimits,
  Publication,
} from './contract.ts';
import { PacketSizes } from './packet-sizes.ts';
import { ReadThrottle } from './read-throttle.ts';

const CONNECT = 0x10;
const EMPTY = Buffer.alloc(0);

/** All the private fields of aedes that we read. */
interface PrivateFields {
  _disconnected: boolean;
  _keepaliveTimer: NodeJS.Timeout | null;
  /** The ids of QoS 2 packets that await their PUBREL. */
  _inboundInflight: Set<number | undefined>;
}

export interface Transport {
  /** It carries MQTT's bytes. */
  stream: Duplex;
  /** The TCP or TLS socket below it, or the same one. */
  socket: Duplex;
}

let lastClientId = 0;

/** The stream's errors have codes. Those of aedes have only their words. */
function kindOf({ code, message }: NodeJS.ErrnoException): FailureKind {
  if (message === 'keep alive timeout') return 'keepalive';
  return code || message === 'connection closed' ? 'transport' : 'protocol';
}

/** Stands between one client of aedes and its handler. */
export class AedesClient implements ConnectedClient {
  readonly handler: PacketHandler;
  readonly #client: Client & PrivateFields;
  readonly #stream: Duplex;
  readonly #sizes: PacketSizes;
  #throttle: ReadThrottle | undefined;

  constructor(
    client: Client,
    { stream, socket }: Transport,
    limits: PacketLimits,
    createHandler: (client: ConnectedClient) => PacketHandler,
  ) {
    this.#client = client as Client & PrivateFields;
    this.#stream = stream;
    // aedes adds a listener for each write that waits, and Node's warning would land in our JSON log.
    stream.setMaxListeners(0);
    // aedes pulls with read(), which shows each chunk here before aedes gets it.
    stream.on('data', (chunk: Buffer) => this.#inspect(chunk));
    // aedes would wait for the rest of whatever packet another protocol's first bytes happen to announce.
    stream.once('data', ([first]: Buffer) => {
      if (first !== CONNECT)
        this.handler.unacceptable('MalformedPacket', 'not valid MQTT: it does not begin with CONNECT');
    });
    // aedes counts only whole packets as life, and one may take longer than the keepalive to arrive.
    socket.on('data', () => this.#client._keepaliveTimer?.refresh());
    stream.once('close', () => this.handler.closed(this.#client._disconnected));
    this.handler = createHandler(this);
    this.#sizes = new PacketSizes(limits, this.handler);
  }

  get isClosed(): boolean {
    return this.#client.closed;
  }

  get hasDisconnected(): boolean {
    return this.#client._disconnected;
  }

  publish(topic: string, payload: Buffer, qos: 0 | 1, onWritten: () => void): void {
    this.forward({ topic, payload, qos, retain: false }, onWritten);
  }

  forward({ topic, payload, qos, retain }: Publication, onWritten: () => void): void {
    const packet = { cmd: 'publish', topic, payload, qos, retain, dup: false } as PublishPacket;
    // Past the broker's shared queue, which one stalled reader would block for all.
    this.#client.publish(packet, onWritten);
  }

  pause(): () => void {
    return this.#throttleReads().pause();
  }

  close(): void {
    this.#client.close();
  }

  onConnect(packet: ConnectPacket): void {
    const { username, keepalive = 0, protocolVersion = 4, clientId } = packet;
    const will = packet.will && ({ qos: 0, retain: false, ...packet.will } as Publication);
    // A stored session would replay old commands, and aedes can publish a will after its successor connected.
    packet.clean = true;
    packet.will = undefined;
    this.handler.connect({ username, keepaliveSeconds: keepalive, protocolVersion, clientId, will });
  }

  async onAuthenticate(password: Buffer): Promise<LoginResult> {
    const result = await this.handler.authenticate(password);
    if (result !== 'accepted') return result;
    // Whatever id the client chose, aedes replaces no connection for it. That is for its virtual node to do.
    this.#client.id = String(++lastClientId);
    this.#throttleReads();
    return result;
  }

  /** Handing it over in this hook, synchronously, keeps the order of the wire whatever the mix of QoS levels. */
  onPublish(packet: PublishPacket): boolean | Promise<void> {
    const { topic, qos, retain, length = 0, dup, messageId } = packet;
    // aedes would look for a repeat only after this hook.
    const isUnreleased = qos === 2 && this.#client._inboundInflight.has(messageId);
    const payload = packet.payload as Buffer;
    // aedes would keep all of a QoS 2 message until its PUBREL, and needs only the id.
    packet.topic = '';
    packet.payload = EMPTY;
    return this.handler.publish({ topic, payload, qos, retain, length, dup, messageId, isUnreleased });
  }

  onError(error: NodeJS.ErrnoException): void {
    this.handler.failed(kindOf(error), error);
  }

  #inspect(chunk: Buffer): void {
    const before = this.#sizes.small;
    const problem = this.#sizes.inspect(chunk);
    if (problem) this.handler.unacceptable('PacketTooLarge', problem);
    else this.handler.smallPacketsRead(this.#sizes.small - before);
  }

  #throttleReads(): ReadThrottle {
    return (this.#throttle ??= new ReadThrottle(this.#stream, this.#sizes));
  }
}
