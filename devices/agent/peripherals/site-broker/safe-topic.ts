/** [MQTT-1.5.3] lets a broker hang up on these, and Mosquitto does. */
const DISALLOWED = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;
/** Mosquitto takes 200 levels, and others fewer. */
const MAX = { levels: 64, length: 1024 };

/**
 * Whether a topic or a filter, which a device may have chosen, can be given to the broker. One bad entity must not cost
 * the connection. A shared subscription would take messages away from its other members.
 */
export function isSafeTopic(topic: string): boolean {
  return (
    topic.length <= MAX.length &&
    !DISALLOWED.test(topic) &&
    topic.split('/').length <= MAX.levels &&
    !/^\$(share|queue|CONTROL)\//.test(topic)
  );
}
