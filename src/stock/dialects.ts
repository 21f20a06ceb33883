import type { StockDialect } from './interpreter.ts';

/** Those that are recognised from a device's topics. */
export const STOCK_DIALECTS: readonly StockDialect[] = [];
