import type { Message, PresenceSign, TopicScheme } from '../../../broker/topic-scheme.ts';
import { decodeBody, MsgKind, wire } from '../../../protocol/envelope.ts';
import type { Encoding } from './envelope-connection.ts';

/** No call has this id, so the answer only shows that the device is there. */
export const PROBE_SID = 1;
/** A STATE message is smaller than this. */
const STATE_BYTES = 512;
const DEVICE_TOPIC = /^(.+?)\/(json\/)?(?:msg|status)$/;
const DEFAULT_TOPIC = /^motelet\/[^/+]+\/[^/+]+\/(?:json\/)?(?:cmd|msg|status)$/;

/** A device subscribes to `cmd`, publishes to `msg`, and leaves its will on `status`. */
export function topicOf(
  { topicPrefix }: Encoding,
  topicNamespace: string,
  name: 'cmd' | 'msg' | 'status',
): string {
  return `${topicNamespace}/${topicPrefix}${name}`;
}

function presenceIn(encoding: Encoding, { topic, payload }: Message): PresenceSign | undefined {
  if (payload.length >= STATE_BYTES) return undefined;
  try {
    const message = encoding.decodeMessage(payload);
    if (message.kind !== (MsgKind.STATE as number)) return undefined;
    const { kind } = decodeBody(wire.StateMsg, message.payload);
    if (kind === wire.StateMsg.Kind.ONLINE) return 'online';
    if (kind === wire.StateMsg.Kind.OFFLINE) return topic.endsWith('/status') ? 'will' : 'offline';
  } catch {
    // The channel names what is wrong with it.
  }
  return undefined;
}

/** `probe` is the smallest question that every device answers, NODE_INFO_GET, in this encoding. */
export function moteletTopics(encoding: Encoding, probe: Uint8Array): TopicScheme {
  const commandTopic = (topicNamespace: string): string => topicOf(encoding, topicNamespace, 'cmd');
  return {
    maySubscribe: ({ topicNamespace }, filter) => filter === commandTopic(topicNamespace),
    mayPublish: ({ topicNamespace }, topic) =>
      topic === topicOf(encoding, topicNamespace, 'msg') ||
      topic === topicOf(encoding, topicNamespace, 'status'),
    describe: ({ topicNamespace }) => `${commandTopic(topicNamespace)}, /msg and /status`,
    resembles: (topic) => DEFAULT_TOPIC.test(topic),
    brokered: {
      filters: (topicNamespace) => [
        topicOf(encoding, topicNamespace, 'msg'),
        topicOf(encoding, topicNamespace, 'status'),
      ],
      namespaceOf(topic) {
        const [, topicNamespace, prefix = ''] = DEVICE_TOPIC.exec(topic) ?? [];
        return prefix === encoding.topicPrefix ? topicNamespace : undefined;
      },
      probes: (topicNamespace) => [{ topic: commandTopic(topicNamespace), payload: probe }],
      presenceIn: (message) => presenceIn(encoding, message),
    },
  };
}
