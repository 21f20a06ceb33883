import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt from 'mqtt';
import { Outbox } from '../../src/protocol/outbox.ts';
import { defaultTopicNamespace } from '../../src/protocol/vocabulary.ts';
import type { DeviceLog } from './device.ts';
import type { Endpoint } from './endpoint.ts';

const RETRY_MS = { first: 250, longest: 60_000 };
/** A connection that lasted this long was a success, and the next retry starts quick again. */
const SETTLED_MS = 5000;
const GOODBYE_MS = 1000;
const NOT_AUTHORIZED = 5;

export interface UplinkOptions {
  url: string;
  /** `<namespace>/<name>`. */
  device: string;
  /** Called for each attempt, so that a password can be replaced without a restart. */
  password(): string;
  topicNamespace?: string;
  /** PEM; by default the system's authorities. */
  ca?: string;
  keepaliveSeconds: number;
  log: DeviceLog;
}

/** Keeps the device connected until `signal` aborts, and then says goodbye. */
export async function runUplink(
  endpoint: Endpoint,
  options: UplinkOptions,
  signal: AbortSignal,
): Promise<void> {
  let lastProblem: string | undefined;
  for (let failures = 0; !signal.aborted; failures++) {
    const { problem, connectedAt } = await connectOnce(endpoint, options, signal).catch((error: Error) => ({
      problem: error.message,
      connectedAt: undefined,
    }));
    if (signal.aborted) return;
    if (connectedAt !== undefined && performance.now() - connectedAt > SETTLED_MS) failures = 0;
    if (connectedAt !== undefined || problem !== lastProblem)
      options.log.warn('not connected; retrying', { problem });
    lastProblem = problem;
    // The jitter keeps a fleet from returning all at once.
    const delay = Math.min(RETRY_MS.longest, RETRY_MS.first * 1.6 ** failures) * (0.5 + Math.random() / 2);
    await sleep(delay, undefined, { signal }).catch(() => {});
  }
}

/** mqtt.js keeps a copy of each payload for a replay that we never make, and such copies pile up. */
function storeWithoutPayloads(): mqtt.Store {
  const store = new mqtt.Store();
  const put = store.put.bind(store);
  store.put = (packet, done) => put({ ...packet, payload: '' } as typeof packet, done);
  return store;
}

/** A new client each time, so that nothing from one connection is replayed on the next. */
async function connectOnce(
  endpoint: Endpoint,
  options: UplinkOptions,
  signal: AbortSignal,
): Promise<{ problem: string; connectedAt: number | undefined }> {
  const { url, device, ca, log, topicNamespace = defaultTopicNamespace(device) } = options;
  const client = mqtt.connect(url, {
    clientId: device,
    username: device,
    password: options.password(),
    protocolVersion: 4,
    keepalive: options.keepaliveSeconds,
    reconnectPeriod: 0,
    // The cache of encoded numbers costs megabytes, and saves nothing at our rates.
    writeCache: false,
    outgoingStore: storeWithoutPayloads(),
    ca,
  });
  (client.stream as Partial<Socket>).setNoDelay?.(true);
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
    const isRefusal = 'code' in error && error.code === NOT_AUTHORIZED;
    fail(
      isRefusal
        ? `the login was refused; see kubectl describe edgedevice for ${device}`
        : error.message || error.name,
    );
  });
  const onSubscribed = (): void => {
    if (connectedAt !== undefined || client.stream.destroyed) return;
    connectedAt = performance.now();
    log.info('connected', { url });
    endpoint.connected(outbox);
  };
  client.on('message', (_, payload) => {
    // mqtt.js may hand over the first command before it reports the subscription.
    onSubscribed();
    endpoint.receive(payload);
  });
  client.on('connect', () => {
    client.subscribe(`${topicNamespace}/cmd`, { qos: 1 }, (error) =>
      error ? fail(`cannot subscribe to ${topicNamespace}/cmd; check --topic-namespace`) : onSubscribed(),
    );
  });
  const sayGoodbye = (): void => {
    client.end(!client.connected);
    setTimeout(() => client.stream.destroy(), GOODBYE_MS).unref();
  };
  signal.addEventListener('abort', sayGoodbye);
  await new Promise<void>((resolve) => client.once('close', resolve));
  signal.removeEventListener('abort', sayGoodbye);
  endpoint.disconnected();
  client.end(true);
  return { problem: problem ?? 'the connection closed', connectedAt };
}
