import * as assert from 'uvu/assert';
import { startFleet } from '../support/fleet.ts';
import { suite } from '../support/suite.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('a log whose link is lost');

test('a log that is cut short ends with a whole line, and one that is complete keeps its unfinished line', async (context) => {
  const fleet = await startFleet(context);
  const device = await new WireDevice(context, await fleet.addDevice('cut')).connect();
  await fleet.podPhase('cut', 'Running');
  let complete = true;
  device.onCommand = ({ kind, sid }) => {
    if (kind !== Cmd.LOGS) return;
    device.send({ kind: Msg.DATA, sid, seq: 0, payload: Buffer.from('level 1') });
    device.send({ kind: Msg.DATA, sid, seq: 1, complete, payload: Buffer.from('9.5\nlevel 2') });
    if (!complete) device.client.end();
  };
  assert.is((await fleet.kubectl(['logs', 'cut'])).stdout, 'level 19.5\nlevel 2');
  complete = false;
  assert.match((await fleet.kubectl(['logs', 'cut'])).stdout, /^level 19\.5\n\nerror: the log was cut short/);
});

test.run();
