import { homeAssistant } from '../home-assistant/dialect.ts';
import type { StockDialect } from '../interpreter.ts';
import { shelly } from '../shelly/dialect.ts';
import { sparkplug } from '../sparkplug/dialect.ts';
import { tasmota } from '../tasmota/dialect.ts';

/** Those that are recognised from a device's topics. */
export const STOCK_DIALECTS: readonly StockDialect[] = [homeAssistant, shelly, sparkplug, tasmota];
