import type { DeviceCheck } from '../protocol/device-checks.ts';

export interface HealthChecksFacet {
  /** Replaces the device's checks, and resolves once their first results have gone to `nodeInfo$`. May be repeated. */
  put(checks: DeviceCheck[]): Promise<void>;
}
