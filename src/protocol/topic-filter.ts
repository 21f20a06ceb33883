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
  // [MQTT-4.7.2-1]
  if (topic[0] === '$' && filter[0] !== '$') return false;
  // In place, since the broker does this for every message.
  let at = 0;
  for (let index = 0; index < filter.length; index++) {
    const character = filter[index];
    if (character === '#') return true;
    if (character === '+') {
      const end = topic.indexOf('/', at);
      at = end < 0 ? topic.length : end;
    } else if (character === topic[at]) at++;
    // [MQTT-4.7.1-2]: `#` includes the level above it.
    else return at === topic.length && character === '/' && filter[index + 1] === '#';
  }
  return at === topic.length;
}
