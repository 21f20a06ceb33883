import type { Duplex } from 'node:stream';
import type { Observable } from 'rxjs';

/** A pod wants a connection to a Service. Answer it once, by either method. */
export interface ServiceDial {
  /** `<namespace>/<name>`. It is printable, but otherwise only the device's word. */
  readonly key: string;
  readonly port: number;
  /** Joins the pod to the connection. It settles as ExecFacet's `portForward` does. */
  accept(connection: Duplex, signal: AbortSignal): Promise<void>;
  /** The device is told the message. */
  reject(message: string): void;
}

/** For a device whose pods reach the cluster's Services through the gateway. */
export interface ServicesFacet {
  /** It never errors, and completes with the session. */
  readonly dials$: Observable<ServiceDial>;
}
