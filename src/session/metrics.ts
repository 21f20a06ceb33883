import type { Observable } from 'rxjs';

export interface MetricsConfig {
  collect: string[];
  extraArgs: string[];
}

/** The device's own Prometheus metrics. */
export interface MetricsFacet {
  /** The device has said that it has some. If not, only `collect` can tell. */
  readonly isAnnounced: boolean;
  /** Resolves to the Prometheus text format. May be repeated. */
  collect(config: MetricsConfig): Promise<string>;
}

export interface Consumption {
  cpuSeconds: number;
  memoryBytes: number;
}

export interface UsageReport extends Consumption {
  diskAvailableBytes: number;
  uptimeSeconds: number;
  /** By `usageKey`. */
  containers: Map<number, Consumption>;
}

/** What the kubelet's summary and resource metrics are made from. */
export interface UsageFacet {
  readonly reports$: Observable<UsageReport>;
  /** Has the device report at least this often; 0 stops it. May be repeated. */
  watch(intervalMs: number): void;
}
