import { familyText, type Labels } from '../../formats/prometheus-text.ts';
import type { NodeUsage, Usage } from '../backend.ts';

interface Subject {
  labels: Labels;
  usage: Usage;
}

/** What metrics-server scrapes, in the Prometheus text format. */
export function resourceMetrics(usage: NodeUsage | undefined): string {
  if (!usage) return '';
  const node = [{ labels: [], usage: usage.node }];
  const containers = usage.pods.flatMap(({ namespace, name: pod, containers }) =>
    containers.map((usage) => ({ labels: Object.entries({ container: usage.name, namespace, pod }), usage })),
  );
  return [
    family('node_cpu_usage_seconds_total', node, (each) => each.cpuSeconds),
    family('node_memory_working_set_bytes', node, (each) => each.memoryBytes),
    family('container_cpu_usage_seconds_total', containers, (each) => each.cpuSeconds),
    family('container_memory_working_set_bytes', containers, (each) => each.memoryBytes),
    family('container_start_time_seconds', containers, (each) => each.startTime / 1000),
  ].join('');
}

function family(name: string, subjects: Subject[], valueOf: (usage: Usage) => number): string {
  const samples = subjects.map(({ labels, usage }) => ({ labels, value: valueOf(usage), time: usage.time }));
  return familyText(
    name,
    samples.filter(({ value }) => Number.isFinite(value)),
  );
}
