import { once } from 'node:events';
import { collectDefaultMetrics } from 'prom-client';
import { warnOfSilence } from '../controllers/restores/restore-warnings.ts';
import { CaController } from '../identity/ca-controller.ts';
import { Records } from '../identity/records.ts';
import { KubeClient } from '../kube/client.ts';
import { Credentials } from '../kube/credentials.ts';
import { EventRecorder } from '../kube/events.ts';
import { PoolMembers } from '../kube/pool-members.ts';
import { Replicas } from '../sharding/replicas.ts';
import { ReplicaClient } from '../kubelet/replica-client.ts';
import { KubeletServer } from '../kubelet/server/server.ts';
import { addressTypeFor } from '../kube/address-type.ts';
import { createInformers, type Cluster } from '../controllers/cluster.ts';
import { healthChecks } from '../controllers/health-checks/health-checks.ts';
import { EdgeDeviceController } from '../controllers/edge-devices/edge-device-controller.ts';
import { peerOffers } from '../controllers/offers/peer-offers.ts';
import { standbyOrders } from '../controllers/standby/standby.ts';
import { VirtualNodes } from '../registry/virtual-nodes.ts';
import { PeripheralController } from '../controllers/peripherals/peripheral-controller.ts';
import { powerSwitches } from '../controllers/peripherals/power-switches.ts';
import { hasBasicStart } from '../controllers/pods/basic/basic-run.ts';
import { JobLogs } from '../controllers/pods/basic/job-logs.ts';
import { LogKeeper } from '../controllers/pods/basic/log-keeper.ts';
import { kubeletBackend } from '../controllers/pods/access/kubelet-backend.ts';
import { hostPods } from '../controllers/pods/host/host-pods.ts';
import { offlineTolerance } from '../controllers/pods/offline-tolerance.ts';
import { PodController } from '../controllers/pods/pod-controller.ts';
import { PodIndex } from '../kube/pod-index.ts';
import { ServiceDialer } from '../controllers/pods/services/service-dialer.ts';
import { sleepRequests } from '../controllers/pods/sleep-requests.ts';
import { WatchedReferences } from '../controllers/pods/watched-references.ts';
import { createLogger } from '../telemetry/logger.ts';
import { createTelemetry, type Telemetry } from '../telemetry/telemetry.ts';
import { VERSION } from '../package/version.ts';
import { serveAutoscaler } from './autoscaler-port.ts';
import { prepareBroker, prepareExternalBroker } from './device-port.ts';
import { fencing } from './fencing.ts';
import { HealthServer } from './health-server.ts';
import { leaderRunnables, whileLeading } from './leadership.ts';
import { leave } from './leave.ts';
import { registerMetrics } from './metrics.ts';
import { binding, checkCluster, checkStateDirectory } from './preflight.ts';
import type { GatewaySettings } from './settings.ts';
import { Manager } from './manager.ts';
import { replicaId } from '../sharding/claims.ts';
import { BUILT_IN_DIALECTS, Dialects } from './dialects.ts';
import type { DialectFactory } from '../dialects/dialect.ts';

/** Beyond a stage's usual time. */
const JOB_LOGS_MS = 5000;

interface Setup {
  settings: GatewaySettings;
  telemetry: Telemetry;
  manager: Manager;
}

/** Runs the gateway until `signal` aborts, then stops it in order. */
export async function runGateway(
  settings: GatewaySettings,
  signal: AbortSignal,
  dialectFactories = BUILT_IN_DIALECTS,
): Promise<void> {
  const telemetry = createTelemetry(createLogger(settings.logLevel));
  const { log, metrics } = telemetry;
  const manager = new Manager(log);
  const setup = { settings, telemetry, manager };
  const health = new HealthServer(metrics);
  const stopped = signal.aborted ? Promise.resolve() : once(signal, 'abort');
  checkStateDirectory(settings.stateDir);
  collectDefaultMetrics({ register: metrics, eventLoopMonitoringPrecision: 1000 });
  try {
    const http = await binding('--http', settings.http, health.listen(settings.http));
    manager.onStop('health', () => health.close());
    const cluster = await Promise.race([watchCluster(setup, signal), stopped]);
    if (signal.aborted) return;
    const addresses = await serve(setup, cluster as Cluster, dialectFactories);
    const { replicas, client } = cluster as Cluster;
    health.state = () => {
      if (replicas.state === 'cutOff') return 'cut off';
      return client.restores.isRecovering ? 'catching up' : 'ready';
    };
    log.info({ version: VERSION, ...addresses, http: `${settings.http.host}:${http}` }, 'gateway ready');
    await Promise.race([stopped, manager.failed]);
    log.info('gateway stopping');
  } finally {
    health.state = () => 'stopping';
    await manager.stop();
  }
}

/** Resolves once every watch is in. Before that, a missing object could be mistaken for a deleted one. */
async function watchCluster(
  { settings, telemetry: { log, metrics }, manager }: Setup,
  signal: AbortSignal,
): Promise<Cluster> {
  const credentials = Credentials.load(settings);
  const client = new KubeClient(credentials, metrics);
  const leaseClient = new KubeClient(credentials);
  manager.onStop('clients', () => [client, leaseClient].forEach((each) => each.close()));
  await checkCluster(client, settings, log, signal);
  signal.throwIfAborted();
  const confinedTo = settings.namespaces && [...new Set(settings.namespaces)];
  const watches = createInformers(client, log, confinedTo);
  const records = new Records(client, settings.namespace, log);
  const catchUp = async (): Promise<void> => {
    await Promise.all([...Object.values(watches), records.informer].map((each) => each.catchUp()));
  };
  const replicas = new Replicas({
    client: leaseClient,
    namespace: settings.namespace,
    termMs: settings.failoverAfter,
    catchUp,
    log,
  });
  const events = new EventRecorder(client, log);
  const all = [...Object.values(watches), records.informer, replicas.leases];
  manager.start('watches', [...all, events]);
  await Promise.all(all.map(({ synced }) => synced));
  return {
    client,
    events,
    replicas,
    records,
    catchUp,
    confinedTo,
    poolMembers: new PoolMembers(watches),
    ...watches,
  };
}

async function serve(
  { settings, telemetry, manager }: Setup,
  cluster: Cluster,
  dialectFactories: readonly DialectFactory[],
): Promise<object> {
  const { log, metrics } = telemetry;
  const { replicas } = cluster;
  const { advertiseAddress: address } = settings;
  const ca = new CaController(cluster.client, settings.namespace, log);
  const virtualNodes = new VirtualNodes({
    ...cluster,
    ca,
    telemetry,
    restartGraceMs: settings.restartGrace,
    usesBroker: settings.broker !== undefined,
  });
  const index = new PodIndex(cluster.pods);
  const logs = new JobLogs(settings.stateDir, log);
  const replicaClient = new ReplicaClient(replicas);
  const keeper = new LogKeeper({ cluster, namespace: settings.namespace, index, logs, replicaClient, log });
  const dialects = new Dialects(dialectFactories, virtualNodes, {
    faults: telemetry.faults,
    replicaClient,
    client: cluster.client,
  });
  const devicePort = { settings, telemetry, cluster, ca, virtualNodes, dialects };
  const { broker, keepers } = await prepareBroker(devicePort);
  const externalBroker = await prepareExternalBroker(devicePort);
  const peripherals = new PeripheralController(
    cluster,
    virtualNodes,
    (wake) => new WatchedReferences(cluster.client, log, wake),
  );
  const pods = new PodController({
    cluster,
    virtualNodes,
    index,
    keeper,
    namespace: settings.namespace,
    log,
  });
  const kubeletServer = new KubeletServer({
    ...settings.kubelet,
    certificate: settings.kubeletCertificate,
    advertiseAddress: address,
    api: cluster.client,
    backend: kubeletBackend({
      cluster,
      virtualNodes,
      index,
      keeper,
      replicaClient,
      dialects,
      pods,
      peripherals,
    }),
    telemetry,
    onCertificate: (fingerprint) => replicas.announce({ fingerprint }),
  });
  registerMetrics(metrics, virtualNodes, replicas);
  new ServiceDialer(cluster).serve(virtualNodes);

  const port = await binding('--kubelet', settings.kubelet, kubeletServer.listen());
  logs.load((uid) => index.get(uid) !== undefined);
  const kubelet = {
    address,
    port,
    addressType: settings.addressType ?? addressTypeFor(cluster.pods.values()),
  };
  if (settings.kubeletFiles)
    keepers.push(settings.kubeletFiles.following((pair) => kubeletServer.useCertificate(pair), log));
  const controllers = [
    ...keepers,
    new EdgeDeviceController({
      cluster,
      virtualNodes,
      kubelet,
      release: VERSION,
      leaseIntervalMs: settings.leaseInterval,
      hasGatewayLogs: ({ nodeName }) => index.on(nodeName).some(hasBasicStart),
      log,
    }),
    pods,
    keeper,
    peripherals,
    sleepRequests(virtualNodes, (virtual) => pods.hasWork(virtual) || peripherals.isBusy(virtual)),
    hostPods({ cluster, virtualNodes }),
    offlineTolerance({ cluster, virtualNodes, index }),
    healthChecks(virtualNodes),
    standbyOrders(virtualNodes),
    peerOffers(cluster, virtualNodes),
    powerSwitches(cluster, virtualNodes, peripherals),
    fencing(replicas, replicaClient, virtualNodes, log),
    whileLeading(cluster, (term) => leaderRunnables({ cluster, virtualNodes, pods, settings, log }, term)),
  ];

  // These stop in reverse: the handover, job logs, kubectl's streams, new starts, the devices,
  // what they had told us, what that added to the logs, and last our Lease.
  manager.onStop('leaving', () => replicas.leave());
  const startControllers = manager.reserve('controllers', [replicas, ...controllers]);
  manager.onStop('last job logs', () => keeper.passOn());
  manager.onStop('last descriptions', () => dialects.flush());
  manager.onStop('last results', () => pods.drain());
  // Losing an external broker makes each device that is away wait anew.
  manager.onStop('timers', () => virtualNodes.dispose());
  const startExternalBroker = manager.reserve('external broker', externalBroker ? [externalBroker] : []);
  manager.onStop('broker', () => {
    virtualNodes.dispose();
    return broker.close();
  });
  manager.onStop('starts', () => pods.drain());
  manager.start('kubelet', [kubeletServer]);
  const listen: string[] = [];
  for (const each of settings.listen) listen.push(await binding('--listen', each, broker.listen(each)));
  const autoscaler = await serveAutoscaler(settings, cluster, manager, log);
  const { allDeadSince } = replicas;
  if (allDeadSince) warnOfSilence(cluster, (name) => virtualNodes.behind(name) !== undefined, allDeadSince);
  // Only now, so that a gateway that cannot have its ports touches no Node or pod.
  await replicas.join({
    id: replicaId(kubelet),
    secretHash: replicaClient.secretHash,
    namespaces: settings.namespaces,
  });
  cluster.client.isFenced = () => replicas.isFenced;
  startControllers();
  startExternalBroker();
  // While the kubelet port is open, where a replica that has taken a device may be asking for them.
  manager.onStop('job logs', () => keeper.passOn(), JOB_LOGS_MS);
  const leaving = { replicas, broker, virtualNodes, pods, keeper, withinMs: settings.handoverTime };
  manager.onStop('handover', () => leave(leaving), settings.handoverTime);
  return { listen, kubelet: replicas.id, autoscaler };
}
