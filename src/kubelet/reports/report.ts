import type { NodeHandle } from '../backend.ts';
import type { ReportName } from '../route.ts';
import { resourceMetrics } from './resource-metrics.ts';
import { statsSummary } from './summary.ts';

export interface Report {
  contentType: string;
  body: string;
}

/** Only the device's own metrics reach its link; the rest comes from memory. */
export async function report(
  name: ReportName,
  nodeName: string,
  node: NodeHandle,
  signal: AbortSignal,
): Promise<Report> {
  switch (name) {
    case 'resource':
      return prometheus(resourceMetrics(node.usage()));
    case 'device':
      return prometheus(await node.deviceMetrics(signal));
    case 'summary':
      return json(statsSummary(nodeName, node.usage()));
    case 'pods':
      return json({ kind: 'PodList', apiVersion: 'v1', metadata: {}, items: node.pods() });
  }
}

function prometheus(body: string): Report {
  return { contentType: 'text/plain; version=0.0.4; charset=utf-8', body };
}

function json(value: object): Report {
  return { contentType: 'application/json', body: JSON.stringify(value) };
}
