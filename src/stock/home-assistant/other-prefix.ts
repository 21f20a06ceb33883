// An owner may have changed the discovery prefix. In a login's own topic space no other host can be meant by it.
import type { StockMessage } from '../message.ts';
import { LEFT_OUT, PLATFORMS } from './platforms/table.ts';

const COMPONENTS = ['device', ...PLATFORMS.keys(), ...LEFT_OUT].join('|');
const CONFIG_TOPIC = new RegExp(`/((?:${COMPONENTS})/(?:[^/]+/)?[^/]+)/config$`);
const CONFIG_KEY = /"(\w{1,30}_(t|topic)|cmps|components|migr_discvry|migrate_discovery)"\s{0,8}:/;

/** As `configKeyOf`, under any prefix. Other devices have such topics too, so it must name a topic, or be a removal. */
export function otherConfigKeyOf(
  { topic, payload }: StockMessage,
  isKnown?: (key: string) => boolean,
): string | undefined {
  const key = topic.endsWith('/config') ? CONFIG_TOPIC.exec(topic)?.[1] : undefined;
  if (key === undefined) return undefined;
  return (payload.length === 0 ? isKnown?.(key) : CONFIG_KEY.test(payload.toString())) ? key : undefined;
}
