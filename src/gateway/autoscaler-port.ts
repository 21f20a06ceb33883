import type { Cluster } from '../controllers/cluster.ts';
import type { Logger } from '../telemetry/logger.ts';
import { binding } from './preflight.ts';
import type { GatewaySettings } from './settings.ts';
import type { Manager } from './manager.ts';

/** Listens if --autoscaler is given, and resolves to the address. */
export async function serveAutoscaler(
  { autoscalerPort }: GatewaySettings,
  cluster: Cluster,
  manager: Manager,
  log: Logger,
): Promise<string | undefined> {
  if (!autoscalerPort) return undefined;
  const { address, files, readClientCa } = autoscalerPort;
  // gRPC takes memory that most gateways need not spend.
  const { AutoscalerServer } = await import('../autoscaler/server.ts');
  const server = new AutoscalerServer({
    sources: cluster,
    tls: { ...files.pair, ca: readClientCa() },
    isCutOff: () => cluster.replicas.isFenced,
    log,
  });
  const port = await binding('--autoscaler', address, server.listen(address));
  manager.onStop('autoscaler', () => server.close());
  manager.start('its certificate', [
    files.following((pair) => server.useCertificates({ ...pair, ca: readClientCa() }), log),
  ]);
  return `${address.host}:${port}`;
}
