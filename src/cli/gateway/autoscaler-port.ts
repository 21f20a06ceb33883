import type { Cluster } from '../../node/cluster.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { binding } from './preflight.ts';
import type { GatewaySettings } from './settings.ts';
import type { Stages } from './stages.ts';

/** Listens if --autoscaler is given, and resolves to the address. */
export async function serveAutoscaler(
  { autoscalerPort }: GatewaySettings,
  cluster: Cluster,
  stages: Stages,
  log: Logger,
): Promise<string | undefined> {
  if (!autoscalerPort) return undefined;
  const { address, files, readClientCa } = autoscalerPort;
  // gRPC takes memory that most gateways need not spend.
  const { AutoscalerServer } = await import('../../fleet/autoscaler/server.ts');
  const server = new AutoscalerServer({
    sources: cluster,
    tls: { ...files.pair, ca: readClientCa() },
    isCutOff: () => cluster.replicas.isFenced,
    log,
  });
  const port = await binding('--autoscaler', address, server.listen(address));
  stages.onStop('autoscaler', () => server.close());
  stages.start('its certificate', [
    files.following((pair) => server.useCertificates({ ...pair, ca: readClientCa() }), log),
  ]);
  return `${address.host}:${port}`;
}
