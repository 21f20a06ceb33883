// The gateway's MoteletSession and a device's Endpoint, joined by a link that exists only in virtual time.
import type { Device } from '../../devices/client/device.ts';
import { Endpoint, ENDPOINT_CAPABILITIES } from '../../devices/client/endpoint.ts';
import { MoteletSession } from '../../src/dialects/motelet/session.ts';
import { CmdKind, decodeEnvelope, encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { Outbox } from '../../src/protocol/outbox.ts';
import { recordingFaults } from './local-broker.ts';
import type { LinkShape } from './slow-link.ts';
import type { Cause } from '../../src/formats/cause.ts';
import type { Operation } from '../../src/session/peripherals.ts';
import type {
  EnvelopeConnection,
  EnvelopeListener,
} from '../../src/dialects/motelet/channel/envelope-connection.ts';
import { PROTOBUF } from '../../src/dialects/motelet/protobuf.ts';

export const FIELD_LINK: LinkShape = { bitsPerSecond: 50_000, roundTripMs: 1500 };
const SEGMENT_BYTES = 1400;
/** MQTT's and TLS's share of a PUBLISH and of a PUBACK. */
const OVERHEAD = { publish: 55, acknowledgement: 26 };
const CUT: Cause = { reason: 'ConnectionLost', message: 'cut' };

/** One direction. Its queue has no bound, and what is in it arrives once a stall is over. */
class Wire {
  bytes = 0;
  largestPacket = 0;
  arrived = 0;
  isStalled = false;
  isCut = false;
  readonly #shape: LinkShape;
  readonly #held: (() => void)[] = [];
  #busyUntil = 0;

  constructor(shape: LinkShape) {
    this.#shape = shape;
  }

  send(size: number, deliver: () => void) {
    this.bytes += size;
    this.largestPacket = Math.max(this.largestPacket, size);
    for (let left = size; left > 0; left -= SEGMENT_BYTES) {
      const segment = Math.min(left, SEGMENT_BYTES);
      this.#busyUntil =
        Math.max(this.#busyUntil, performance.now()) + (segment * 8000) / this.#shape.bitsPerSecond;
      const arrive = () => {
        this.arrived += segment;
        if (left === segment && !this.isCut) deliver();
      };
      const dueAt = Math.ceil(this.#busyUntil + this.#shape.roundTripMs / 2);
      setTimeout(() => (this.isStalled ? this.#held.push(arrive) : arrive()), dueAt - performance.now());
    }
  }

  resume() {
    this.isStalled = false;
    for (const arrive of this.#held.splice(0)) arrive();
  }
}

export interface ModelOptions {
  capabilities?: string[];
  /** False for a device that knows no expiry. */
  givesUptime?: boolean;
  maxPacketBytes?: number;
}

/** A device that serves what it is given, and its status. */
export function modelledDevice(served: Partial<Device> = {}, options: ModelOptions = {}) {
  const {
    capabilities = ['kill', 'credit', ...ENDPOINT_CAPABILITIES],
    givesUptime = true,
    maxPacketBytes,
  } = options;
  const payload = encodeBody(wire.NodeStatusMsg, {
    agent: { capabilities, maxPacketBytes, allow: ['host'] },
  });
  const calls = { [CmdKind.NODE_INFO_GET]: () => ({ kind: MsgKind.NODE_STATUS, payload }), ...served.calls };
  // Far from the gateway's own clock.
  const uptime = () => (givesUptime ? 9e9 + Math.floor(performance.now()) : 0);
  return new Endpoint({ streams: {}, ...served, calls }, { info() {}, warn() {} }, uptime);
}

/** With `isBrokered`, what the gateway publishes is acknowledged at once, as by a broker beside it. */
export function connectModel(endpoint: Endpoint, shape: LinkShape = FIELD_LINK, isBrokered = false) {
  const up = new Wire(shape);
  const down = new Wire(shape);
  const kinds: number[] = [];
  let listener: EnvelopeListener;
  const carry = (there: Wire, back: Wire, receive: (payload: Buffer) => void) => {
    return (bytes: Uint8Array, onAcknowledged?: () => void) => {
      const payload = Buffer.from(bytes);
      there.send(payload.length + OVERHEAD.publish, () => {
        if (onAcknowledged) back.send(OVERHEAD.acknowledgement, onAcknowledged);
        receive(payload);
      });
    };
  };
  const toDevice = carry(down, up, (payload) => endpoint.receive(payload));
  const connection: EnvelopeConnection = {
    identity: { device: 'a/b', topicNamespace: 'a/b' },
    transport: isBrokered ? 'brokered' : 'direct',
    remoteAddress: '',
    encoding: PROTOBUF,
    confirmsArrival: !isBrokered,
    maxPacketBytes: isBrokered ? 65_536 : undefined,
    get isOpen() {
      return !up.isCut;
    },
    get traffic() {
      return { received: up.arrived, sent: down.bytes };
    },
    listen: (given) => (listener = given),
    publish(bytes, onAcknowledged) {
      kinds.push(decodeEnvelope(bytes).kind);
      toDevice(bytes, isBrokered ? undefined : onAcknowledged);
      if (isBrokered && onAcknowledged) setTimeout(onAcknowledged, 1);
    },
    pause: () => () => {},
    wasted() {},
    unanswered: isBrokered ? () => connection.close(CUT) : undefined,
    close(cause) {
      if (up.isCut) return;
      up.isCut = down.isCut = true;
      endpoint.disconnected();
      listener.closed(cause);
    },
  };
  const toGateway = carry(up, down, (payload) => listener.message(payload));
  endpoint.connected(new Outbox(toGateway));
  const link = new MoteletSession(connection, recordingFaults().faults);
  return {
    link,
    up,
    down,
    /** Of all commands so far. */
    kinds,
    /** Past the device's pacing. */
    toGateway,
    handshake: link.start(),
    cut: () => connection.close(CUT),
    stall: () => void (up.isStalled = down.isStalled = true),
    resume: () => [down, up].forEach((wire) => wire.resume()),
  };
}

export function operate(
  link: MoteletSession,
  peripheral: string,
  operation: string,
  more: Partial<Operation> = {},
) {
  const { signal } = new AbortController();
  return link.peripherals.operate({ peripheral, operation, signal, redact: (message) => message, ...more });
}
