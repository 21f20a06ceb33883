// The ids in brackets, here and in the other files, are those of Sparkplug 3.0.0's clauses, without `tck-id-`.

export const NAMESPACE = 'spBv1.0';

export interface Address {
  group: string;
  node: string;
  /** Undefined for the edge node itself. */
  device?: string;
}

export interface Topic extends Address {
  /** The message type without its N or D. */
  verb: 'BIRTH' | 'DATA' | 'DEATH' | 'CMD';
}

const TOPIC = /^spBv1\.0\/([^/]+)\/([ND])(BIRTH|DATA|DEATH|CMD)\/([^/]+)(?:\/([^/]+))?$/;

/** [topic-structure] */
export function parseTopic(topic: string): Topic | undefined {
  const [, group, level, verb, node, device] = TOPIC.exec(topic) ?? [];
  // [topic-structure-namespace-device-id-associated-message-types]
  if (!group || !node || (level === 'D') !== (device !== undefined)) return undefined;
  return { group, node, device, verb: verb as Topic['verb'] };
}

export function commandTopic({ group, node, device }: Address): string {
  return device === undefined
    ? `${NAMESPACE}/${group}/NCMD/${node}`
    : `${NAMESPACE}/${group}/DCMD/${node}/${device}`;
}
