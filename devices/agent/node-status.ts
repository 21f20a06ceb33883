import { isDeepStrictEqual } from 'node:util';
import { decodeBody, encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import type { DeviceLog, Message } from '../client/device.ts';
import { evaluateExtInfo, type ExtInfoRule } from './ext-info.ts';
import { conditionsFor, measure } from './pressure.ts';
import { capacity, systemInfo } from './system-info.ts';

export interface NodeStatusOptions {
  stateDirectory: string;
  extInfo: ExtInfoRule[];
  agent: wire.AgentInfo.$Properties;
  log: DeviceLog;
}

const asMessage = (status: wire.NodeStatusMsg.$Properties): Message => ({
  kind: MsgKind.NODE_STATUS,
  payload: encodeBody(wire.NodeStatusMsg, status),
});

/** What the agent says about its machine. */
export class NodeStatus {
  readonly #options: NodeStatusOptions;
  #conditions: wire.NodeConditions.$Properties | undefined;

  constructor(options: NodeStatusOptions) {
    this.#options = options;
  }

  async answer(request: Uint8Array): Promise<Message> {
    const { stateDirectory, extInfo, agent, log } = this.#options;
    const isFull = decodeBody(wire.NodeInfoGetCmd, request).kind === wire.NodeInfoGetCmd.Kind.ALL;
    const rest = isFull && {
      systemInfo: systemInfo(),
      capacity: capacity(stateDirectory),
      extInfo: await evaluateExtInfo(extInfo, log),
      agent,
    };
    this.news();
    return asMessage({ conditions: this.#conditions, ...rest });
  }

  /** Measures again, and has a message only if a condition has changed. */
  news(): Message | undefined {
    const before = this.#conditions;
    this.#conditions = conditionsFor(measure(this.#options.stateDirectory), before);
    return isDeepStrictEqual(before, this.#conditions)
      ? undefined
      : asMessage({ conditions: this.#conditions });
  }
}
