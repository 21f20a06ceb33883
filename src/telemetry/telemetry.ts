import { Registry } from 'prom-client';
import { Faults } from './faults.ts';
import type { Logger } from './logger.ts';

/** What every long-lived part of the gateway reports through. */
export interface Telemetry {
  log: Logger;
  metrics: Registry;
  faults: Faults;
}

export function createTelemetry(log: Logger): Telemetry {
  const metrics = new Registry();
  return { log, metrics, faults: new Faults(log, metrics) };
}
