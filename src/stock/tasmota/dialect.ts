import type { StockDialect } from '../interpreter.ts';
import { TasmotaInterpreter } from './interpreter.ts';
import { isBesideWill, isTasmota } from './recognition.ts';

export const tasmota: StockDialect = {
  name: 'tasmota',
  filters: [
    'tasmota/discovery/+/config',
    // Discovery can be off, and a FullTopic can have any levels.
    '+/+/LWT',
    '+/+/+/LWT',
    '+/+/+/+/LWT',
    '+/+/+/+/+/LWT',
    // For a device that retains nothing.
    'tele/+/STATE',
  ],
  recognises: isTasmota,
  recognisesFilter: isBesideWill,
  create: (context) => new TasmotaInterpreter(context),
};
