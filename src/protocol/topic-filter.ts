const MAX_TOPIC_BYTES = 65_535;

function isTopicText(text: string): boolean {
  return text !== '' && !text.includes('\0') && Buffer.byteLength(text) <= MAX_TOPIC_BYTES;
}

/** [MQTT-3.3.2-2]: what is published to has no wildcard. */
export function isTopicName(topic: string): boolean {
  return isTopicText(topic) && !/[+#]/.test(topic);
}

/** [MQTT-4.7.1]: a wildcard is a whole level, and `#` the last. */
export function isTopicFilter(filter: string): boolean {
  const isValid = (level: string, at: number, { length }: string[]): boolean =>
    level === '+' || (level === '#' && at === length - 1) || !/[+#]/.test(level);
  return isTopicText(filter) && filter.split('/').every(isValid);
}

export function matchesFilter(filter: string, topic: string): boolean {
  if (!/[+#]/.test(filter)) return filter === topic;
  // [MQTT-4.7.2-1]
  if (topic.startsWith('$') && !filter.startsWith('$')) return false;
  const wanted = filter.split('/');
  const levels = topic.split('/');
  const isOpen = wanted.at(-1) === '#';
  if (isOpen) wanted.pop();
  if (isOpen ? levels.length < wanted.length : levels.length !== wanted.length) return false;
  return wanted.every((level, at) => level === '+' || level === levels[at]);
}
