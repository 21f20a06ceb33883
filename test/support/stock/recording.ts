// Recorded MQTT traffic, from test/fixtures/stock: `<capture>.jsonl` has the messages, and connections.ndjson the rest.
import { readFileSync } from 'node:fs';

export interface RecordedMessage {
  topic: string;
  payload: Buffer;
  retain: boolean;
  qos: 0 | 1 | 2;
}

export interface RecordedConnect {
  clientId: string;
  clean: boolean;
  will?: RecordedMessage;
}

export type RecordedEvent = { connection: number; ms: number } & (
  | ({ event: 'connect' } & RecordedConnect)
  | ({ event: 'from-device' | 'to-device' } & RecordedMessage)
  | { event: 'subscribe' | 'unsubscribe'; filters: { topic: string; qos?: 0 | 1 | 2 }[] }
  | { event: 'disconnect' | 'close' }
);

function linesOf(name: string): any[] {
  const text = readFileSync(`test/fixtures/stock/${name}`, 'utf8');
  return text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

const withBytes = ({ payload, payloadBase64, ...rest }: any) => ({
  ...rest,
  payload: payloadBase64 === undefined ? Buffer.from(payload) : Buffer.from(payloadBase64, 'base64'),
});

/** Within one millisecond, a message comes after a subscription and before the end of its connection. */
const rankOf = ({ event }: RecordedEvent) =>
  ({ connect: 0, subscribe: 0, unsubscribe: 0, 'from-device': 1, 'to-device': 1, disconnect: 2, close: 2 })[
    event
  ];

export function recordingOf(capture: string): RecordedEvent[] {
  const connections = linesOf('connections.ndjson')
    .filter((each) => each.capture === capture)
    .map((each) => ({ ...each, will: each.will && withBytes(each.will) }));
  const messages = linesOf(`${capture}.jsonl`).map((each) => ({ ...withBytes(each), event: each.direction }));
  return [...connections, ...messages].sort((one, other) => one.ms - other.ms || rankOf(one) - rankOf(other));
}
