import type { Identity } from '../../../broker/connection.ts';
import type { Dialect, DialectContext } from '../../dialect.ts';
import { moteletTopics, PROBE_SID, topicOf } from '../channel/topics.ts';
import { MoteletSession } from '../session.ts';
import { JSON_ENCODING } from './encoding.ts';
import { Relay } from './relay.ts';

const PROBE = Buffer.from(JSON.stringify({ kind: 'NODE_INFO_GET', sid: String(PROBE_SID), body: {} }));
/** Output need not be numbered, so a job's whole burst of it must be recognised when it comes again. */
const RESEND_WINDOW = 1024;

function isMessageTopic({ topicNamespace }: Identity, topic: string): boolean {
  return topic === topicOf(JSON_ENCODING, topicNamespace, 'msg');
}

/** Motelet's protocol in JSON, for scripts. They may publish on connections of their own, as mosquitto_pub does. */
export function jsonDialect(context: DialectContext): Dialect {
  const relay = new Relay(context);
  return {
    topics: {
      ...moteletTopics(JSON_ENCODING, PROBE),
      isRelayed: isMessageTopic,
      resendWindow: (identity, topic) => (isMessageTopic(identity, topic) ? RESEND_WINDOW : undefined),
    },
    open: (connection) => new MoteletSession(relay.subscribe(connection), context.faults),
    relay: (publisher, payload) => relay.relay(publisher, payload),
    answerReplica: (verb, body) => relay.answerReplica(verb, body),
    forget: (device) => relay.forget(device),
  };
}
