import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { decodeBody, encodeBody, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import type { DeviceLog, Message } from '../../client/device.ts';
import { evaluateExtInfo, type ExtInfoRule } from './ext-info.ts';
import { conditionsFor, measure } from '../../system/pressure.ts';
import { capacity, systemInfo } from '../../system/system-info.ts';

export interface NodeStatusOptions {
  stateDirectory: string;
  extInfo: ExtInfoRule[];
  agent: wire.AgentInfo.$Properties;
  log: DeviceLog;
  reserved: wire.Reserved.$Properties | undefined;
  /** How far it is with what the gateway has asked of it. */
  roleSpec: () => Pick<wire.NodeStatusMsg.$Properties, 'podsDigest' | 'checks' | 'standby'>;
  engine: () => wire.EngineStatus.$Properties | undefined;
}

/** A step of the clock beyond this is reported. */
const CLOCK_STEP_MS = 5000;

const asMessage = (status: wire.NodeStatusMsg.$Properties): Message => ({
  kind: MsgKind.NODE_STATUS,
  payload: encodeBody(wire.NodeStatusMsg, status),
});

/** What the agent says about its machine. */
export class NodeStatus {
  readonly #options: NodeStatusOptions;
  readonly #instance = randomBytes(6).toString('base64url');
  #clockOffset = Date.now() - performance.now();
  #engine: wire.EngineStatus.$Properties | undefined;
  #conditions: wire.NodeConditions.$Properties | undefined;

  constructor(options: NodeStatusOptions) {
    this.#options = options;
  }

  async answer(request: Uint8Array): Promise<Message> {
    const { stateDirectory, extInfo, agent, log, reserved, roleSpec } = this.#options;
    const isFull = decodeBody(wire.NodeInfoGetCmd, request).kind === wire.NodeInfoGetCmd.Kind.ALL;
    const rest = isFull && {
      systemInfo: systemInfo(),
      capacity: capacity(stateDirectory),
      extInfo: await evaluateExtInfo(extInfo, log),
      agent,
      reserved,
      instances: [this.#instance],
      ...roleSpec(),
    };
    this.news();
    return asMessage({ conditions: this.#conditions, clockMs: Date.now(), engine: this.#engine, ...rest });
  }

  /** Measures again, and has a message only if a condition or the engine has changed, or the clock was set. */
  news(): Message | undefined {
    const before = { conditions: this.#conditions, clockOffset: this.#clockOffset, engine: this.#engine };
    this.#engine = this.#options.engine();
    const engine = isDeepStrictEqual(before.engine, this.#engine) ? undefined : this.#engine;
    this.#conditions = conditionsFor(measure(this.#options.stateDirectory), before.conditions);
    this.#clockOffset = Date.now() - performance.now();
    const wasSet = Math.abs(this.#clockOffset - before.clockOffset) > CLOCK_STEP_MS;
    if (!wasSet && !engine && isDeepStrictEqual(before.conditions, this.#conditions)) return undefined;
    return asMessage({ conditions: this.#conditions, clockMs: Date.now(), engine });
  }
}
