import type { NodeUsage, Usage } from '../backend.ts';

interface Sample {
  labels: string;
  usage: Usage;
}

/** What metrics-server scrapes, in the Prometheus text format. */
export function resourceMetrics(usage: NodeUsage | undefined): string {
  if (!usage) return '';
  const node = [{ labels: '', usage: usage.node }];
  const containers = usage.pods.flatMap(({ namespace, name: pod, containers }) =>
    containers.map((usage) => ({ labels: labelSet({ container: usage.name, namespace, pod }), usage })),
  );
  return [
    family('node_cpu_usage_seconds_total', node, (each) => each.cpuSeconds),
    family('node_memory_working_set_bytes', node, (each) => each.memoryBytes),
    family('container_cpu_usage_seconds_total', containers, (each) => each.cpuSeconds),
    family('container_memory_working_set_bytes', containers, (each) => each.memoryBytes),
    family('container_start_time_seconds', containers, (each) => each.startTime / 1000),
  ].join('');
}

function family(name: string, samples: Sample[], valueOf: (usage: Usage) => number): string {
  const lines = samples
    .filter(({ usage }) => Number.isFinite(valueOf(usage)))
    .map(({ labels, usage }) => `${name}${labels} ${valueOf(usage)} ${Math.round(usage.time)}\n`);
  if (lines.length === 0) return '';
  return `# TYPE ${name} ${name.endsWith('_total') ? 'counter' : 'gauge'}\n${lines.join('')}`;
}

function labelSet(labels: Record<string, string>): string {
  const escape = (value: string): string => value.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
  const pairs = Object.entries(labels).map(([name, value]) => `${name}="${escape(value)}"`);
  return `{${pairs.join(',')}}`;
}
