import * as assert from 'uvu/assert';
import { BIN, run } from '../support/motelet.ts';
import { suite } from '../support/suite.ts';

const test = suite('the built program');

test('no command loads what a later Node.js warns of', async () => {
  // Between them these load nearly all of the bundle, before they miss the file.
  for (const command of [['gateway'], ['token', 'create', '--url=mqtts://127.0.0.1:8883']]) {
    const args = ['--pending-deprecation', BIN, ...command, '--kubeconfig=/no/such/file'];
    const { code, stderr } = await run(process.execPath, args);
    assert.is(code, 1);
    assert.match(stderr, /^motelet: .*\/no\/such\/file.*\n$/);
  }
});

test.run();
