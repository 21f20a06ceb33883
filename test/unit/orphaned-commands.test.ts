import { once } from 'node:events';
import * as assert from 'uvu/assert';
import type { Stream } from '../../devices/client/device.ts';
import { killOrphans, runCommand } from '../../src/controllers/pods/streams/commands.ts';
import { CmdKind, decodeBody, wire } from '../../src/protocol/envelope.ts';
import { connectModel, modelledDevice } from '../support/modelled-link.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('commands whose stream breaks off');

/** Starts a command that never ends, on a device with these capabilities. */
async function startCommand(context: Context, capabilities: string[]) {
  const time = virtualTime(context);
  const execs: wire.ExecOrAttachCmd[] = [];
  const exec = async (body: Uint8Array, stream: Stream) => {
    execs.push(decodeBody(wire.ExecOrAttachCmd, body));
    stream.start();
    if (execs.length === 1) await once(stream.signal, 'abort');
  };
  const device = modelledDevice({ streams: { [CmdKind.EXEC]: exec } }, { capabilities });
  const connect = async () => {
    const model = connectModel(device);
    await time.until(model.handshake);
    return model;
  };
  const { link, cut } = await connect();
  const caller = new AbortController();
  const run = runCommand(link, { command: ['sleep', 'infinity'] });
  const result = run({ tty: false, onResize() {} }, caller.signal).catch((error) => error);
  const ended = () => time.until(result);
  await time.pass(10_000);
  /** For each command after the first: whether it signals the first, and with what. */
  const signals = async () => {
    await time.pass(10_000);
    return execs
      .slice(1)
      .map(({ command }) => [command.at(-2) === execs[0]!.envs.MOTELET_STREAM, command.at(-1)]);
  };
  return { link, cut, caller, connect, ended, signals };
}

test('are killed at once when their caller leaves', async (context) => {
  const { caller, ended, signals } = await startCommand(context, []);
  caller.abort();
  await ended();
  assert.equal(await signals(), [[true, '9']]);
});

test('are killed once, on the next session that is open', async (context) => {
  const { link, cut, connect, ended, signals } = await startCommand(context, []);
  cut();
  await ended();
  killOrphans('a/b', link);
  const next = await connect();
  killOrphans('a/b', next.link);
  killOrphans('a/b', next.link);
  assert.equal(await signals(), [[true, '9']]);
});

test('are forgotten with their device', async (context) => {
  const { cut, connect, ended, signals } = await startCommand(context, []);
  cut();
  await ended();
  killOrphans('a/b', undefined);
  killOrphans('a/b', (await connect()).link);
  assert.equal(await signals(), []);
});

test('are left to a device that kills them itself', async (context) => {
  const { cut, connect, ended, signals } = await startCommand(context, ['kill', 'credit']);
  cut();
  await ended();
  killOrphans('a/b', (await connect()).link);
  assert.equal(await signals(), []);
});

test.run();
