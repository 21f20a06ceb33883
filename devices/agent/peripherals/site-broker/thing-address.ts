import type { StockDialectName } from '../../../../src/resources/stock-dialects.ts';
import type { Spec } from './site-worker.ts';

/** Which thing a Peripheral is of. */
export interface ThingAddress {
  /** The name of the broker's Peripheral. */
  broker: string;
  dialect: StockDialectName;
  id: string;
}

/** A plain thing goes by its Peripheral's name, as its target is only a prefix of topics. */
export function addressOf({ name, connector }: Spec): ThingAddress {
  const dialect = connector?.method as StockDialectName;
  return {
    broker: connector?.params.broker ?? '',
    dialect,
    id: dialect === 'plain' ? name : (connector?.target ?? ''),
  };
}

export function keyOf({ broker, dialect, id }: ThingAddress): string {
  return `${broker}/${dialect}/${id}`;
}
