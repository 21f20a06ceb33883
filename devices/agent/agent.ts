import { mkdirSync } from 'node:fs';
import { CmdKind } from '../../src/protocol/envelope.ts';
import type { AllowWord, Capability } from '../../src/protocol/vocabulary.ts';
import type { Device } from '../client/device.ts';
import { Endpoint } from '../client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../client/uplink.ts';
import { serveExec } from './exec.ts';
import type { ExtInfoRule } from './ext-info.ts';
import { agentLog as log } from './log.ts';
import { NodeStatus } from './node-status.ts';
import { Pipes } from './pipes.ts';

const CAPABILITIES: Capability[] = ['kill', 'credit'];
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
  const device: Device = {
    calls: { [CmdKind.NODE_INFO_GET]: (body) => status.answer(body) },
    streams: { [CmdKind.EXEC]: (body, stream) => serveExec(body, stream, { allow, pipes }) },
  };
  const endpoint = new Endpoint(device, log);
  const pressureCheck = setInterval(() => {
    const news = status.news();
    if (news) endpoint.report(news);
  }, PRESSURE_CHECK_MS);
  pipes.restock();
  await runUplink(endpoint, { ...options.uplink, log }, signal);
  clearInterval(pressureCheck);
  endpoint.close();
}
