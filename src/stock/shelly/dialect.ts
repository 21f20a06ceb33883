import type { StockDialect } from '../interpreter.ts';
import { ShellyInterpreter } from './interpreter.ts';
import { FILTERS, isAnnouncement, notificationIn, prefixOfSubscription, splitTopic } from './topics.ts';

/** Shelly Gen2 and later, through their JSON-RPC. */
export const shelly: StockDialect = {
  name: 'shelly',
  filters: FILTERS,
  recognises({ topic, payload }, isShared) {
    switch (splitTopic(topic)?.suffix) {
      case 'events/rpc':
        return notificationIn(payload) !== undefined;
      case 'announce':
        return isAnnouncement(payload);
      case 'online':
        // It is all that an idle relay shows on a site's broker. It makes no thing until the device has answered.
        return isShared && String(payload) === 'true';
      default:
        return false;
    }
  },
  recognisesFilter: (filter, will) => prefixOfSubscription(filter, will) !== undefined,
  create: (context) => new ShellyInterpreter(context),
};
