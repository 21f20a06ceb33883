// All that the agent knows of site-broker/ until a Peripheral asks for it.
import { wire } from '../../../src/protocol/envelope.ts';
import { isStockDialect, STOCK_DIALECT_NAMES } from '../../../src/resources/stock-dialects.ts';

export const BROKER_METHOD = 'mqtt';
export const SITE_METHODS: readonly string[] = [BROKER_METHOD, ...STOCK_DIALECT_NAMES];

/** Whether it is a site's broker, a thing on one, or neither. */
export function siteRoleOf({ kind, connector }: wire.PeripheralEnsureCmd): 'broker' | 'thing' | undefined {
  if (kind === wire.PeripheralType.METRICS_REPORTER) return undefined;
  if (connector?.method === BROKER_METHOD) return 'broker';
  return isStockDialect(connector?.method) ? 'thing' : undefined;
}
