import { setTimeout as sleep } from 'node:timers/promises';
import { CmdKind, decodeBody, wire } from '../../src/protocol/envelope.ts';
import type { AllowedFeature, Capability } from '../../src/protocol/vocabulary.ts';
import type { Device, Message } from '../client/device.ts';
import { Endpoint, ENDPOINT_CAPABILITIES } from '../client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../client/uplink.ts';
import { ContainerRuntime } from './container-runtime/container-runtime.ts';
import { defaultSockets } from './engine/client.ts';
import { serveAttach, serveExec } from './exec.ts';
import type { ExtInfoRule } from './status/ext-info.ts';
import { HealthChecks } from './status/health-checks.ts';
import { agentLog as log, recentLog } from '../client/log.ts';
import { sendLog } from './logs.ts';
import { Metrics } from './status/metrics.ts';
import { NodeStatus } from './status/node-status.ts';
import type { PeripheralRules } from './peripherals/access.ts';
import { Peripherals } from './peripherals/manager/peripherals.ts';
import { Pipes } from '../system/pipes.ts';
import { JobHistory } from './pods/job-history.ts';
import { PodStore } from '../state/pod-store.ts';
import { Pods } from './pods/pods.ts';
import { RunDirectories } from './pods/run-directories.ts';
import { Shutdowns } from './pods/shutdowns.ts';
import { servePortForward } from './access/port-forward.ts';
import { ProcessRuntime } from './process-runtime/process-runtime.ts';
import type { AccountRules } from './process-runtime/user.ts';
import { ServicePorts } from './services/service-ports.ts';
import { ServiceTunnels } from './services/service-tunnels.ts';
import { Standby, type StandbyCommands } from './standby.ts';
import { claimStateDirectory } from '../state/state-lock.ts';
import type { Upgrading } from './upgrade/upgrades.ts';
import { UsageReporter } from './status/usage.ts';
import type { PodRecord } from './pods/pod-record.ts';

/** Pods are followed through /proc, so elsewhere than on Linux the agent is a basic device. */
const CAPABILITIES: Capability[] = [
  ...ENDPOINT_CAPABILITIES,
  'kill',
  'credit',
  'usage',
  'metrics',
  'health',
  'upgrade',
  ...(process.platform === 'linux'
    ? (['pods', 'containers', 'restart-rules', 'host-addresses', 'confinement'] as const)
    : []),
];
const STATUS_CHECK_MS = 10_000;
/** An engine that hangs holds up the link no longer than this. */
const FIRST_ENGINE_CHECK_MS = 2000;

export interface AgentOptions {
  uplink: Omit<UplinkOptions, 'log'>;
  stateDirectory: string;
  workDirectory: string;
  /** The socket of Podman or Docker; by default it is looked for. */
  engine: string | undefined;
  allow: AllowedFeature[];
  accounts: AccountRules['accounts'];
  extInfo: ExtInfoRule[];
  reserved: wire.Reserved.$Properties | undefined;
  peripheralRules: PeripheralRules;
  standby: StandbyCommands;
  /** How long jobs from before its start wait for a link. */
  confirmTimeoutMs?: number;
  /** Its pods end with it. */
  ephemeral: boolean;
  version: string;
}

function capabilitiesOf({ uplink, allow, peripheralRules, standby }: AgentOptions): Capability[] {
  const discovers = allow.includes('peripherals') && peripheralRules.discover.length > 0;
  return [
    ...CAPABILITIES,
    ...(uplink.credentials.put ? (['renew'] as const) : []),
    ...(standby.park || standby.wake ? (['standby'] as const) : []),
    ...(discovers ? (['discovery'] as const) : []),
  ];
}

/** Runs the agent until `signal` aborts. Its pods start before it has a link, and do not need one. */
export async function runAgent(
  options: AgentOptions,
  upgrading: Upgrading,
  signal: AbortSignal,
): Promise<void> {
  const { stateDirectory, workDirectory, allow, accounts, extInfo, version } = options;
  const releaseDirectory = claimStateDirectory(stateDirectory, log);
  const report = (message: Message): boolean => endpoint.report(message);
  const pipes = new Pipes();
  const peripherals = new Peripherals({ rules: options.peripheralRules, allow, stateDirectory, log, report });
  const metrics = new Metrics(() => peripherals.readings());
  const usage = new UsageReporter(stateDirectory, report);
  const store = new PodStore<PodRecord>(stateDirectory);
  const tunnels = new ServiceTunnels(report, log);
  const shared = {
    runs: new RunDirectories(store),
    servicePorts: new ServicePorts(tunnels),
    usage,
    deviceFilesOf: (names: string[]) => peripherals.deviceFilesOf(names),
  };
  const reportNews = (): void => {
    const news = status.news();
    if (news) report(news);
  };
  const sockets = options.engine ? [options.engine] : defaultSockets();
  const containers = new ContainerRuntime({ ...shared, sockets, stateDirectory, log, changed: reportNews });
  const processes = new ProcessRuntime({
    ...shared,
    stateDirectory,
    workDirectory,
    rules: { allow, accounts },
    pipes,
  });
  const pods = new Pods({
    store,
    runtimes: { processes, containers },
    shutdowns: new Shutdowns(stateDirectory),
    history: new JobHistory(stateDirectory),
    confirmTimeoutMs: options.confirmTimeoutMs,
    allow,
    log,
    report,
  });
  const engine = (): wire.EngineStatus.$Properties | undefined =>
    allow.includes('containers') ? containers.engine.status : undefined;
  const agent = {
    name: 'motelet',
    version,
    capabilities: capabilitiesOf(options),
    allow,
    ...(allow.includes('upgrade') && upgrading.info()),
  };
  const checks = new HealthChecks({ allow, report });
  const standby = new Standby({ commands: options.standby, stateDirectory, log, report });
  const status: NodeStatus = new NodeStatus({
    stateDirectory,
    extInfo,
    agent,
    log,
    engine,
    reserved: options.reserved,
    roleSpec: () => ({ checks: checks.status, standby: standby.status, podsDigest: pods.digest() }),
  });
  const execContext = { allow, pipes, usage, pods, upgrading, identities: processes.identities };
  const device: Device = {
    calls: {
      ...pods.calls,
      [CmdKind.NODE_INFO_GET]: async (body) => {
        const answer = await status.answer(body);
        upgrading.onHandshake?.();
        return answer;
      },
      [CmdKind.METRICS_CONFIG]: (body) => metrics.configure(body),
      [CmdKind.METRICS_COLLECT]: () => metrics.collect(),
      [CmdKind.HEALTH_CHECKS]: (body) => checks.put(body),
      [CmdKind.STANDBY]: (body) => standby.put(body),
      ...peripherals.calls,
      [CmdKind.IDENTITY_PUT]: options.uplink.credentials.put,
      [CmdKind.IMAGE_LIST]: () => containers.engine.images,
    },
    streams: {
      [CmdKind.EXEC]: (body, stream) => serveExec(body, stream, execContext),
      [CmdKind.ATTACH]: (body, stream) => serveAttach(body, stream, execContext),
      [CmdKind.PORT_FORWARD]: (body, stream) =>
        servePortForward(body, stream, { allow, dialPod: (...where) => pods.dialLoopback(...where) }),
      [CmdKind.SERVICE_CONNECT]: (body, stream) => tunnels.serve(body, stream),
      [CmdKind.LOGS]: (body, stream) => {
        const request = decodeBody(wire.LogsCmd, body);
        const { podUid, container, run } = request;
        return sendLog(podUid ? pods.log({ podUid, container, run }) : recentLog, request, stream);
      },
    },
    notices: { ...peripherals.notices, [CmdKind.USAGE_WATCH]: (body) => usage.watch(body) },
    disconnected: () => {
      usage.stop();
      tunnels.disconnected();
    },
  };
  const endpoint: Endpoint = new Endpoint(device, log);
  await peripherals.load();
  if (agent.capabilities.includes('standby')) standby.load();
  await pods.load();
  if (signal.aborted) pods.suspend();
  signal.addEventListener('abort', () => pods.suspend());
  if (allow.includes('containers') || containers.isInUse) {
    const checked = containers.check({ withImages: true });
    void checked.then(() => containers.run(signal));
    await Promise.race([checked, sleep(FIRST_ENGINE_CHECK_MS, undefined, { ref: false })]);
  }
  const statusCheck = setInterval(reportNews, STATUS_CHECK_MS);
  pipes.restock();
  options.uplink.credentials.onRetired = () => {
    peripherals.deleteAll();
    return pods.dropAll();
  };
  await runUplink(endpoint, { ...options.uplink, log }, signal);
  clearInterval(statusCheck);
  endpoint.close();
  checks.close();
  standby.close();
  peripherals.close();
  await pods.close({ remove: options.ephemeral && !upgrading.isHandingOver() });
  if (upgrading.isHandingOver()) await shared.servicePorts.close();
  await pipes.close();
  releaseDirectory();
}
