import { encodeBody, wire } from './envelope.ts';
import { shortHash } from './pod-hashes.ts';

/** A health check of the device itself, in the shape of a container's probe. */
export interface DeviceCheck {
  name: string;
  probe: {
    action:
      | { exec: string[] }
      | { tcp: { port: number | undefined } }
      | { http: { host: string; port: number; path: string; tls: boolean } };
    periodSeconds: number;
    timeoutSeconds: number;
    successThreshold: number;
    failureThreshold: number;
  };
}

/**
 * Names a set of checks. Devices store it, so it must stay the same from one release to the next.
 * It is empty for no checks, as it is for a device that has never been sent any.
 */
export function checksHash(checks: DeviceCheck[]): string {
  return checks.length > 0 ? shortHash(encodeBody(wire.HealthChecksCmd, { checks })) : '';
}
