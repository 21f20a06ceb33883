import * as assert from 'uvu/assert';
import { Channel } from '../../src/dialects/motelet/channel/channel.ts';
import { LINK_LIMITS } from '../../src/dialects/motelet/channel/limits.ts';
import { encodeEnvelope, MsgKind } from '../../src/protocol/envelope.ts';
import { recordingFaults } from '../support/local-broker.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { PROTOBUF } from '../../src/dialects/motelet/protobuf.ts';

const test = suite('gaps in a stream');

test('a gap is not given up on while the gateway itself does not read the link', async ({ defer }) => {
  const { gapMs } = LINK_LIMITS;
  LINK_LIMITS.gapMs = 1;
  defer(() => (LINK_LIMITS.gapMs = gapMs));
  const failures: string[] = [];
  function streamWithGap(name: string) {
    let listener: any;
    const connection = {
      identity: { topicNamespace: 'a' },
      encoding: PROTOBUF,
      traffic: { received: 0 },
      listen: (given: unknown) => (listener = given),
      pause: () => () => {},
    };
    const channel = new Channel(connection as any, recordingFaults().faults, { unasked: {} } as any);
    channel.listen(7, { receive() {}, fail: () => failures.push(name) });
    listener.message(encodeEnvelope({ kind: MsgKind.DATA, sid: 7, seq: 1 }));
    return channel;
  }
  const resume = streamWithGap('paused').pause();
  streamWithGap('read');
  await until('the later gap to time out', () => failures.length > 0);
  assert.equal(failures, ['read']);
  resume();
  await until('the earlier one too', () => failures.includes('paused'));
});

test.run();
