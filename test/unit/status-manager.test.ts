import * as assert from 'uvu/assert';
import { StatusManager } from '../../devices/client/status-manager.ts';
import { decodePodReports } from '../../src/dialects/motelet/pods/pod-reports.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite("the agent's reports");

const QUESTIONS = {
  digest: (book: StatusManager) => book.digest(),
  list: (book: StatusManager) => book.list(new wire.PodListCmd()),
};

for (const [name, ask] of Object.entries(QUESTIONS)) {
  test(`a change is sent unasked although another replica has just had the ${name}, and no change is not`, async (context) => {
    const time = virtualTime(context);
    const finished = new Set<string>();
    const pods = new Map(
      ['still', 'ended'].map((uid) => [uid, { report: () => ({ uid, finished: finished.has(uid) }) }]),
    );
    const sent: string[] = [];
    const book = new StatusManager(pods, ({ payload }) => {
      sent.push(...decodePodReports(payload!).reports.map(({ uid }) => uid));
    });
    for (const pod of pods.values()) book.reply(pod);
    finished.add('ended');
    for (const uid of pods.keys()) book.changed(uid);
    ask(book);
    await time.pass(1000);
    assert.equal(sent, ['ended']);
  });
}

test.run();
