/** By PeripheralMetric.ValueType. */
export const METRIC_TYPES = ['untyped', 'counter', 'gauge'] as const;

/** What a reporter publishes of a sample that has just been taken. */
export function metricText(peripheral: string, metric: string, value: number): string {
  return JSON.stringify({ peripheral, metric, value, time: new Date().toISOString() });
}
