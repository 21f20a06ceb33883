import mqtt, { type IClientOptions, type MqttClient } from 'mqtt';
import { motelet as wire } from '#wire';
import type { Login } from './fleet.ts';
import type { Context } from './suite.ts';

export const Cmd = wire.Cmd.Kind;
export const Msg = wire.Msg.Kind;
export const HEALTHY = { ready: 1, memory: 1, disk: 1, pid: 1, network: 1 };

export interface Command {
  kind: number;
  sid: number;
  seq: number;
  complete: boolean;
  payload: Uint8Array;
}

/** A device that a test drives envelope by envelope. It shares no code with the agent but the generated codec. */
export class WireDevice {
  /** Every command so far, over all its connections. */
  readonly commands: Command[] = [];
  /** The answer to NODE_INFO_GET. */
  status: wire.NodeStatusMsg.$Properties = {
    systemInfo: {
      os: 'linux',
      osImage: 'Test Linux',
      arch: 'armv7',
      kernelVersion: '6.1.0',
      bootId: 'boot-1',
    },
    capacity: { cpuCount: 4, memoryBytes: 2 ** 30, storageBytes: 2 ** 33 },
    conditions: HEALTHY,
  };
  /** Gets every other command. */
  onCommand: (command: Command) => void = () => {};
  client!: MqttClient;
  readonly login: Login;

  constructor({ defer }: Context, login: Login) {
    this.login = login;
    defer(() => this.drop());
  }

  /** Resolves once it has subscribed; rejects if it is refused. */
  async connect(options: IClientOptions = {}) {
    const { url, username, password, topicNamespace } = this.login;
    const client = await mqtt.connectAsync(
      url,
      { username, password, reconnectPeriod: 0, ...options },
      false,
    );
    this.client = client.on('error', () => {}).on('message', (_, bytes) => this.#receive(bytes));
    (client.stream as any).setNoDelay?.(true);
    await client.subscribeAsync(`${topicNamespace}/cmd`, { qos: 1 });
    return this;
  }

  /** Vanishes without a goodbye. */
  drop() {
    this.client?.end(true);
  }

  /** Lost if there is no connection, as with arhat. */
  send(envelope: wire.Msg.$Properties, qos: 0 | 1 | 2 = 1) {
    const bytes = Buffer.from(wire.Msg.encode(envelope).finish());
    if (this.client.connected && !this.client.disconnecting)
      this.client.publish(`${this.login.topicNamespace}/msg`, bytes, { qos });
  }

  /** Unasked with sid 0. */
  report(status: wire.NodeStatusMsg.$Properties, sid = 0) {
    this.send({
      kind: Msg.NODE_STATUS,
      sid,
      complete: true,
      payload: wire.NodeStatusMsg.encode(status).finish(),
    });
  }

  fail(sid: number, error: wire.ErrorMsg.$Properties, seq = 0) {
    this.send({ kind: Msg.ERROR, sid, seq, complete: true, payload: wire.ErrorMsg.encode(error).finish() });
  }

  /** The EXEC commands so far, decoded. */
  get execs() {
    const execs = this.commands.filter(({ kind }) => kind === Cmd.EXEC);
    return execs.map(({ sid, payload }) => Object.assign(wire.ExecOrAttachCmd.decode(payload), { sid }));
  }

  #receive(bytes: Buffer) {
    const { kind, sid, seq, complete, payload } = wire.Cmd.decode(bytes);
    const command = { kind, sid: Number(sid), seq: Number(seq), complete, payload };
    this.commands.push(command);
    if (kind !== Cmd.NODE_INFO_GET) return this.onCommand(command);
    const isFull = wire.NodeInfoGetCmd.decode(payload).kind === wire.NodeInfoGetCmd.Kind.ALL;
    this.report(isFull ? this.status : { conditions: this.status.conditions }, command.sid);
  }
}
