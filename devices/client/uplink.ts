import { setTimeout as sleep } from 'node:timers/promises';
import mqtt from 'mqtt';
import { encodeBody, encodeEnvelope, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { Outbox } from '../../src/protocol/outbox.ts';
import { defaultTopicNamespace } from '../../src/protocol/vocabulary.ts';
import { Backoff, type Attempt } from './backoff.ts';
import type { DeviceLog, Message } from './device.ts';
import { describeLoginFailure, dial, isDistrust, isRefusal, type Route } from './dial.ts';
import type { Endpoint } from './endpoint.ts';

const DISCONNECT_MS = 1000;

export interface Login extends Route {
  /** `<namespace>/<name>`. */
  device: string;
  password?: string;
  topicNamespace?: string;
}

/** Ends the uplink: no later attempt can succeed. */
export class GiveUp extends Error {}

/** Asks for the next attempt sooner than the back-off would make it. */
export class NotYet extends Error {
  readonly retryMs: number;

  constructor(message: string, retryMs: number) {
    super(message);
    this.retryMs = retryMs;
  }
}

export interface Credentials {
  /** Called for each attempt, which fails if it throws. */
  login(signal: AbortSignal): Login | Promise<Login>;
  /** What became of the last attempt, if it got as far as the gateway. */
  accepted?(): void;
  refused?(): void;
  /** Set by the device, and awaited whenever a gateway says that it is retired. */
  onRetired?: () => Promise<void>;
  /** Serves IDENTITY_PUT. */
  put?: (body: Uint8Array) => Message;
}

interface Ending extends Attempt {
  problem: string;
}

export interface UplinkOptions {
  credentials: Credentials;
  keepaliveSeconds: number;
  log: DeviceLog;
}

/** Keeps the device connected until `signal` aborts, and then disconnects gracefully. Rejects only with GiveUp. */
export async function runUplink(
  endpoint: Endpoint,
  options: UplinkOptions,
  signal: AbortSignal,
): Promise<void> {
  let lastProblem: string | undefined;
  const backoff = new Backoff();
  while (!signal.aborted) {
    const { problem, ...attempt } = await connectOnce(endpoint, options, signal).catch(
      (error: Error): Ending => {
        if (error instanceof GiveUp) throw error;
        return { problem: error.message, retryMs: error instanceof NotYet ? error.retryMs : undefined };
      },
    );
    if (signal.aborted) return;
    if (attempt.lastedMs !== undefined || problem !== lastProblem)
      options.log.warn('not connected; retrying', { problem });
    lastProblem = problem;
    await sleep(backoff.delayAfter(attempt), undefined, { signal }).catch(() => {});
  }
}

function state(kind: 'ONLINE' | 'OFFLINE'): Buffer {
  const payload = encodeBody(wire.StateMsg, { kind: wire.StateMsg.Kind[kind] });
  return Buffer.from(encodeEnvelope({ kind: MsgKind.STATE, sid: 0, complete: true, payload }));
}

/** mqtt.js keeps a copy of each payload for a replay that we never make, and such copies pile up. */
function storeWithoutPayloads(): mqtt.Store {
  const store = new mqtt.Store();
  const put = store.put.bind(store);
  store.put = (packet, done) => put({ ...packet, payload: '' } as typeof packet, done);
  return store;
}

/** A new client each time, so that nothing from one connection is replayed on the next. */
async function connectOnce(endpoint: Endpoint, options: UplinkOptions, signal: AbortSignal): Promise<Ending> {
  const { credentials, keepaliveSeconds: keepalive, log } = options;
  const login = await credentials.login(signal);
  const { url, device, password, topicNamespace = defaultTopicNamespace(device) } = login;
  const session = {
    clientId: device,
    username: device,
    password,
    keepalive,
    // These states are for a gateway behind a broker, which cannot see the connection.
    will: { topic: `${topicNamespace}/status`, payload: state('OFFLINE'), qos: 0 as const, retain: false },
    outgoingStore: storeWithoutPayloads(),
  };
  const client = await dial(login, session, signal);
  let problem: string | undefined;
  let connectedAt: number | undefined;
  const outbox = new Outbox((bytes, onAcknowledged) => {
    const payload = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    client.publish(
      `${topicNamespace}/msg`,
      payload,
      { qos: onAcknowledged ? 1 : 0 },
      (error) => error || onAcknowledged?.(),
    );
  });
  const fail = (why: string): void => {
    problem ??= why;
    client.stream.destroy();
  };
  client.on('error', (error) => {
    if (isRefusal(error) || isDistrust(error)) credentials.refused?.();
    fail(describeLoginFailure(error, device));
  });
  const onSubscribed = (): void => {
    if (connectedAt !== undefined || client.stream.destroyed) return;
    connectedAt = performance.now();
    credentials.accepted?.();
    log.info('connected', { url });
    client.publish(`${topicNamespace}/status`, state('ONLINE'));
    endpoint.connected(outbox);
  };
  client.on('message', (_, payload) => {
    // mqtt.js may hand over the first command before it reports the subscription.
    onSubscribed();
    endpoint.receive(payload);
  });
  client.on('connect', () => {
    client.subscribe(`${topicNamespace}/cmd`, { qos: 1 }, (error) => {
      if (!error) return onSubscribed();
      credentials.refused?.();
      fail(`cannot subscribe to ${topicNamespace}/cmd; check --topic-namespace`);
    });
  });
  const disconnect = (): void => {
    if (connectedAt !== undefined) outbox.control(state('OFFLINE'));
    client.end(!client.connected);
    setTimeout(() => client.stream.destroy(), DISCONNECT_MS).unref();
  };
  signal.addEventListener('abort', disconnect);
  if (signal.aborted) disconnect();
  await new Promise<void>((resolve) => client.once('close', resolve));
  signal.removeEventListener('abort', disconnect);
  const { wasRejected } = endpoint;
  endpoint.disconnected();
  client.end(true);
  const lastedMs = connectedAt === undefined ? undefined : performance.now() - connectedAt;
  return { problem: problem ?? 'the connection closed', lastedMs, wasRejected };
}
