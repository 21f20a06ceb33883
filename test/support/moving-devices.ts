import { setTimeout as sleep } from 'node:timers/promises';
import mqtt, { type MqttClient } from 'mqtt';
import { BasicDevice } from './basic-device.ts';
import type { Login } from './fleet.ts';
import type { Context } from './suite.ts';

/** Long enough for a job to write, and to end, while its device has no connection. */
const BACK_OFF_MS = 400;

/** Connects now, and again whenever the connection ends. `onGap` is called as each gap begins. */
async function stayConnected({ defer }: Context, connect: () => Promise<MqttClient>, onGap = () => {}) {
  let isOver = false;
  let client = await connect();
  async function reconnect() {
    onGap();
    for (let next; !next;) {
      await sleep(BACK_OFF_MS);
      if (isOver) return;
      next = await connect().catch(() => undefined);
      client = next ?? client;
    }
    if (isOver) client.end(true);
    else watch();
  }
  const watch = () => client.once('close', () => isOver || void reconnect());
  watch();
  defer(() => ((isOver = true), client.end(true)));
}

/** Like arhat, it comes back by itself. It dials what `login.url` is by then. */
export async function startMovingDevice(context: Context, login: Login, onGap?: () => void) {
  const device = new BasicDevice(context, login);
  await stayConnected(context, async () => (await device.connect()).client, onGap);
  return device;
}

/** The least that the manual asks of a JSON device: it gives no `seq`, and cannot say whether a job still runs. */
export async function startJsonDevice(context: Context, login: Login) {
  const jobs: string[] = [];
  let client: MqttClient;
  const send = (message: object) =>
    client.publish(`${login.topicNamespace}/json/msg`, JSON.stringify(message), { qos: 1 });
  await stayConnected(context, async () => {
    const { url, username, password } = login;
    client = await mqtt.connectAsync(url, { username, password, reconnectPeriod: 0 }, false);
    client.on('error', () => {});
    client.on('message', (_, bytes) => {
      const { kind, sid, body } = JSON.parse(String(bytes));
      if (kind === 'NODE_INFO_GET') send({ kind: 'NODE_STATUS', sid });
      else if (kind === 'EXEC' && body.job) jobs.push(sid);
      else if (kind !== 'REJECT' && kind !== 'SESSION_CLOSE')
        send({ kind: 'ERROR', sid, body: { kind: 'NOT_SUPPORTED' } });
    });
    await client.subscribeAsync(`${login.topicNamespace}/json/cmd`, { qos: 1 });
    return client;
  });
  return {
    jobs,
    write: (text: string) => send({ sid: jobs.at(-1), text, complete: false }),
    exit: (code: number) => send({ kind: 'ERROR', sid: jobs.at(-1), body: { code } }),
  };
}
