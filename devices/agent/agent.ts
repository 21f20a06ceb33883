import { mkdirSync } from 'node:fs';
import { CmdKind, decodeBody, wire } from '../../src/protocol/envelope.ts';
import type { AllowWord, Capability } from '../../src/protocol/vocabulary.ts';
import type { Device } from '../client/device.ts';
import { Endpoint } from '../client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../client/uplink.ts';
import { serveExec } from './exec.ts';
import type { ExtInfoRule } from './ext-info.ts';
import { agentLog as log, recentLog } from './log.ts';
import { sendLog } from './logs.ts';
import { Metrics } from './metrics.ts';
import { NodeStatus } from './node-status.ts';
import { Pipes } from './pipes.ts';
import { servePortForward } from './port-forward.ts';
import { UsageReporter } from './usage.ts';

const CAPABILITIES: Capability[] = ['kill', 'credit', 'usage', 'metrics'];
const PRESSURE_CHECK_MS = 10_000;

export interface AgentOptions {
  uplink: Omit<UplinkOptions, 'log'>;
  stateDirectory: string;
  allow: AllowWord[];
  extInfo: ExtInfoRule[];
  version: string;
}

/** Runs the agent until `signal` aborts. */
export async function runAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { stateDirectory, allow, extInfo, version } = options;
  mkdirSync(stateDirectory, { recursive: true, mode: 0o700 });
  const agent = { name: 'motelet', version, capabilities: CAPABILITIES, allow };
  const status = new NodeStatus({ stateDirectory, extInfo, agent, log });
  const pipes = new Pipes();
  const metrics = new Metrics();
  const usage = new UsageReporter(stateDirectory, (message) => endpoint.report(message));
  const device: Device = {
    calls: {
      [CmdKind.NODE_INFO_GET]: (body) => status.answer(body),
      [CmdKind.METRICS_CONFIG]: (body) => metrics.configure(body),
      [CmdKind.METRICS_COLLECT]: () => metrics.collect(),
    },
    streams: {
      [CmdKind.EXEC]: (body, stream) => serveExec(body, stream, { allow, pipes, usage }),
      [CmdKind.PORT_FORWARD]: (body, stream) => servePortForward(body, stream, allow),
      [CmdKind.LOGS]: (body, stream) => sendLog(recentLog, decodeBody(wire.LogsCmd, body), stream),
    },
    notices: { [CmdKind.USAGE_WATCH]: (body) => usage.watch(body) },
    disconnected: () => usage.stop(),
  };
  const endpoint: Endpoint = new Endpoint(device, log);
  const pressureCheck = setInterval(() => {
    const news = status.news();
    if (news) endpoint.report(news);
  }, PRESSURE_CHECK_MS);
  pipes.restock();
  await runUplink(endpoint, { ...options.uplink, log }, signal);
  clearInterval(pressureCheck);
  endpoint.close();
}
