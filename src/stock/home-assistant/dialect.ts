import type { StockDialect } from '../interpreter.ts';
import { CONFIG_FILTERS, configKeyOf } from './address.ts';
import { asksForStatus, DiscoveryInterpreter } from './interpreter.ts';

/** Home Assistant's MQTT discovery, with a config for each entity or for each device. */
export const homeAssistant: StockDialect = {
  name: 'home-assistant',
  filters: CONFIG_FILTERS,
  recognises: ({ topic }) => configKeyOf(topic) !== undefined,
  recognisesFilter: asksForStatus,
  create: (context) => new DiscoveryInterpreter(context),
};
