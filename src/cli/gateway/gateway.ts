import { once } from 'node:events';
import { collectDefaultMetrics } from 'prom-client';
import { Cordons } from '../../fleet/cordons.ts';
import { Installs } from '../../fleet/installs.ts';
import { FleetJobs } from '../../fleet/jobs/fleet-jobs.ts';
import { FleetStore } from '../../fleet/store/fleet-store.ts';
import { AuthorityKeeper } from '../../identity/authority-keeper.ts';
import { KubeClient } from '../../kube/client.ts';
import { Credentials } from '../../kube/credentials.ts';
import { EventRecorder } from '../../kube/events.ts';
import { KubeletServer } from '../../kubelet/server.ts';
import { abandonedNodes } from '../../node/abandoned-nodes.ts';
import { createWatches, type Cluster } from '../../node/cluster.ts';
import { countDevices } from '../../node/device-gauge.ts';
import { healthChecks } from '../../node/health-checks.ts';
import { NodeController } from '../../node/node-controller.ts';
import { runtimeClasses } from '../../node/runtime-classes.ts';
import { VirtualNodes } from '../../node/virtual-nodes.ts';
import { PeripheralController } from '../../peripherals/peripheral-controller.ts';
import { JobLogs } from '../../pods/basic/job-logs.ts';
import { kubeletBackend } from '../../pods/access/kubelet-backend.ts';
import { hostPods } from '../../pods/host/host-pods.ts';
import { offlineTolerance } from '../../pods/offline-tolerance.ts';
import { PodController } from '../../pods/pod-controller.ts';
import { PodIndex } from '../../pods/pod-index.ts';
import { ServiceDialer } from '../../pods/services/service-dialer.ts';
import { sleepRequests } from '../../pods/sleep-requests.ts';
import { createLogger } from '../../telemetry/logger.ts';
import { createTelemetry, type Telemetry } from '../../telemetry/telemetry.ts';
import { VERSION } from '../version.ts';
import { prepareBroker } from './device-port.ts';
import { HealthServer } from './health-server.ts';
import { binding, checkCluster, checkStateDirectory } from './preflight.ts';
import type { GatewaySettings } from './settings.ts';
import { Stages } from './stages.ts';

/** Tools compare this with the API server's version, so it leads with the kubelet that we follow. */
const KUBELET_VERSION = `v1.34.0-motelet.${VERSION}`;

interface Setup {
  settings: GatewaySettings;
  telemetry: Telemetry;
  stages: Stages;
}

/** Runs the gateway until `signal` aborts, then stops it in order. */
export async function runGateway(settings: GatewaySettings, signal: AbortSignal): Promise<void> {
  const telemetry = createTelemetry(createLogger(settings.logLevel));
  const { log, metrics } = telemetry;
  const stages = new Stages(log);
  const setup = { settings, telemetry, stages };
  const health = new HealthServer(metrics);
  const stopped = signal.aborted ? Promise.resolve() : once(signal, 'abort');
  checkStateDirectory(settings.stateDir);
  collectDefaultMetrics({ register: metrics, eventLoopMonitoringPrecision: 1000 });
  try {
    const http = await binding('--http', settings.http, health.listen(settings.http));
    stages.onStop('health', () => health.close());
    const cluster = await Promise.race([watchCluster(setup, signal), stopped]);
    if (signal.aborted) return;
    const addresses = await serve(setup, cluster as Cluster);
    health.state = 'ready';
    log.info({ version: VERSION, ...addresses, http: `${settings.http.host}:${http}` }, 'gateway ready');
    await Promise.race([stopped, stages.failed]);
    log.info('gateway stopping');
  } finally {
    health.state = 'stopping';
    await stages.stop();
  }
}

/** Resolves once every watch is in. Before that, a missing object could be mistaken for a deleted one. */
async function watchCluster(
  { settings, telemetry: { log, metrics }, stages }: Setup,
  signal: AbortSignal,
): Promise<Cluster> {
  const client = new KubeClient(Credentials.load(settings), metrics);
  stages.onStop('client', () => client.close());
  await checkCluster(client, log, signal);
  signal.throwIfAborted();
  const watches = createWatches(client, log);
  const events = new EventRecorder(client, log);
  stages.start('watches', [...Object.values(watches), events]);
  await Promise.all(Object.values(watches).map(({ synced }) => synced));
  return { client, events, ...watches };
}

async function serve({ settings, telemetry, stages }: Setup, cluster: Cluster): Promise<object> {
  const { log, metrics } = telemetry;
  const { advertiseAddress: address } = settings;
  const authority = new AuthorityKeeper(cluster.client, settings.namespace, log);
  const virtualNodes = new VirtualNodes({
    ...cluster,
    authority,
    telemetry,
    restartGraceMs: settings.restartGrace,
  });
  const index = new PodIndex(cluster.pods);
  const logs = new JobLogs(settings.stateDir, log);
  const { broker, keepers } = await prepareBroker({ settings, telemetry, cluster, authority, virtualNodes });
  const peripherals = new PeripheralController(cluster, virtualNodes, log);
  const pods = new PodController({ cluster, virtualNodes, index, logs, address, log });
  const kubeletServer = new KubeletServer({
    ...settings.kubelet,
    certificate: settings.kubeletCertificate,
    advertiseAddress: address,
    api: cluster.client,
    backend: kubeletBackend({
      cluster,
      virtualNodes,
      index,
      logs,
      pods,
      readingsOf: (virtual) => peripherals.readingsOf(virtual),
    }),
    telemetry,
  });
  countDevices(virtualNodes, metrics);
  new ServiceDialer(cluster).serve(virtualNodes);

  const port = await binding('--kubelet', settings.kubelet, kubeletServer.listen());
  logs.load((uid) => index.get(uid) !== undefined);
  const kubelet = { address, port, version: KUBELET_VERSION };
  if (settings.kubeletFiles)
    keepers.push(settings.kubeletFiles.following((pair) => kubeletServer.useCertificate(pair), log));
  const fleet = { ...cluster, store: new FleetStore(cluster), log };
  const controllers = [
    ...keepers,
    new NodeController({ cluster, virtualNodes, kubelet, leaseIntervalMs: settings.leaseInterval, log }),
    pods,
    peripherals,
    sleepRequests(virtualNodes, (virtual) => pods.hasWork(virtual) || peripherals.isBusy(virtual), log),
    hostPods({ cluster, virtualNodes, address, log }),
    offlineTolerance({ cluster, virtualNodes, index, log }),
    abandonedNodes({ cluster, virtualNodes, log, removePods: (name) => pods.removePods(name) }),
    runtimeClasses(cluster, virtualNodes, log),
    healthChecks(virtualNodes, log),
    new Installs(fleet),
    new Cordons(fleet, settings.cordonBudget),
    new FleetJobs(fleet),
  ];

  // These stop in reverse: kubectl's streams, new starts, the devices, and last what they had told us.
  const startControllers = stages.reserve('controllers', controllers);
  stages.onStop('last results', () => pods.drain());
  stages.onStop('broker', () => {
    virtualNodes.dispose();
    return broker.close();
  });
  stages.onStop('starts', () => pods.drain());
  stages.start('kubelet', [kubeletServer]);
  const listen: string[] = [];
  for (const each of settings.listen) listen.push(await binding('--listen', each, broker.listen(each)));
  // Only now, so that a gateway that cannot have its ports touches no Node or pod.
  startControllers();
  return { listen, kubelet: `${address}:${port}` };
}
