import { CmdKind, decodeBody, wire } from '../../src/protocol/envelope.ts';
import type { AllowWord, Capability } from '../../src/protocol/vocabulary.ts';
import type { Device, Message } from '../client/device.ts';
import { Endpoint } from '../client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../client/uplink.ts';
import { serveAttach, serveExec } from './exec.ts';
import type { ExtInfoRule } from './ext-info.ts';
import { agentLog as log, recentLog } from './log.ts';
import { sendLog } from './logs.ts';
import { Metrics } from './metrics.ts';
import { NodeStatus } from './node-status.ts';
import { Pipes } from './pipes.ts';
import { PodStore } from './pods/pod-store.ts';
import { Pods } from './pods/pods.ts';
import { servePortForward } from './port-forward.ts';
import { ProcessRuntime } from './process-runtime/process-runtime.ts';
import { claimStateDirectory } from './state-lock.ts';
import { UsageReporter } from './usage.ts';

/** Pods are followed through /proc, so elsewhere than on Linux the agent is a basic device. */
const CAPABILITIES: Capability[] = [
  'kill',
  'credit',
  'usage',
  'metrics',
  ...(process.platform === 'linux' ? (['pods'] as const) : []),
];
const STATUS_CHECK_MS = 10_000;

export interface AgentOptions {
  uplink: Omit<UplinkOptions, 'log'>;
  stateDirectory: string;
  workDirectory: string;
  allow: AllowWord[];
  extInfo: ExtInfoRule[];
  /** Its pods end with it. */
  ephemeral: boolean;
  version: string;
}

/** Runs the agent until `signal` aborts. Its pods start before it has a link, and do not need one. */
export async function runAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { stateDirectory, workDirectory, allow, extInfo, version } = options;
  claimStateDirectory(stateDirectory, log);
  const report = (message: Message): void => endpoint.report(message);
  const pipes = new Pipes();
  const metrics = new Metrics();
  const usage = new UsageReporter(stateDirectory, report);
  const store = new PodStore(stateDirectory);
  const runtime = new ProcessRuntime({
    directoryOf: (uid) => store.directoryOf(uid),
    workDirectory,
    allow,
    pipes,
    usage,
  });
  const pods = new Pods({ store, runtime, allow, log, report });
  const agent = { name: 'motelet', version, capabilities: CAPABILITIES, allow };
  const status = new NodeStatus({ stateDirectory, extInfo, agent, log, podsDigest: () => pods.digest() });
  const device: Device = {
    calls: {
      ...pods.calls,
      [CmdKind.NODE_INFO_GET]: (body) => status.answer(body),
      [CmdKind.METRICS_CONFIG]: (body) => metrics.configure(body),
      [CmdKind.METRICS_COLLECT]: () => metrics.collect(),
    },
    streams: {
      [CmdKind.EXEC]: (body, stream) => serveExec(body, stream, { allow, pipes, usage, pods }),
      [CmdKind.ATTACH]: (body, stream) => serveAttach(body, stream, { allow, pipes, usage, pods }),
      [CmdKind.PORT_FORWARD]: (body, stream) => servePortForward(body, stream, allow),
      [CmdKind.LOGS]: (body, stream) => {
        const request = decodeBody(wire.LogsCmd, body);
        const { podUid, container, run } = request;
        if (podUid) pods.require(podUid);
        return sendLog(podUid ? runtime.log({ podUid, container, run }) : recentLog, request, stream);
      },
    },
    notices: { [CmdKind.USAGE_WATCH]: (body) => usage.watch(body) },
    disconnected: () => usage.stop(),
  };
  const endpoint: Endpoint = new Endpoint(device, log);
  await pods.load();
  const statusCheck = setInterval(() => {
    const news = status.news();
    if (news) report(news);
  }, STATUS_CHECK_MS);
  pipes.restock();
  await runUplink(endpoint, { ...options.uplink, log }, signal);
  clearInterval(statusCheck);
  endpoint.close();
  await pods.close({ remove: options.ephemeral });
}
