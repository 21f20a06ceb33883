/** The dialects of stock devices. Each is also the `connector.method` of its Peripherals. */
export const STOCK_DIALECT_NAMES = ['home-assistant', 'tasmota', 'shelly', 'sparkplug', 'plain'] as const;
export type StockDialectName = (typeof STOCK_DIALECT_NAMES)[number];

export function isStockDialect(name: string | undefined): name is StockDialectName {
  return (STOCK_DIALECT_NAMES as readonly unknown[]).includes(name);
}

/** By what a device has announced, now or when it was last connected. */
export function isStockDevice(agent: { capabilities?: string[] } | null | undefined): boolean {
  return agent?.capabilities?.includes('stock') ?? false;
}
