import type { StockDialect } from '../interpreter.ts';
import { CONFIG_FILTERS, configKeyOf } from './address.ts';
import { asksForStatus, DiscoveryInterpreter } from './interpreter.ts';
import { otherConfigKeyOf } from './other-prefix.ts';

/** Home Assistant's MQTT discovery, with a config for each entity or for each device. */
export const homeAssistant: StockDialect = {
  name: 'home-assistant',
  filters: CONFIG_FILTERS,
  recognises: (message, isShared) =>
    (configKeyOf(message.topic) ?? (isShared ? undefined : otherConfigKeyOf(message))) !== undefined,
  recognisesFilter: asksForStatus,
  create: (context) => new DiscoveryInterpreter(context),
};
