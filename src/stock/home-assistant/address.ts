export const PREFIX = 'homeassistant/';
/** Where the host says that it is online. */
export const STATUS_TOPIC = `${PREFIX}status`;
export const CONFIG_FILTERS = [`${PREFIX}+/+/config`, `${PREFIX}+/+/+/config`];

const CONFIG_TOPIC = /^homeassistant\/([^/]+\/(?:[^/]+\/)?[^/]+)\/config$/;

/** `<component>/[<node>/]<object>` for the topic of a config, and otherwise undefined. */
export function configKeyOf(topic: string): string | undefined {
  return topic.endsWith('/config') ? CONFIG_TOPIC.exec(topic)?.[1] : undefined;
}

export interface Address {
  component: string;
  node: string | undefined;
  object: string;
}

export function addressOf(key: string): Address {
  const levels = key.split('/');
  return {
    component: levels[0] as string,
    node: levels.length === 3 ? levels[1] : undefined,
    object: levels.at(-1) as string,
  };
}
