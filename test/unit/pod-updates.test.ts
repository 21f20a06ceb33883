import * as assert from 'uvu/assert';
import { PodWorker } from '../../devices/agent/pods/pod-worker.ts';
import { encodeBody, wire } from '../../src/protocol/envelope.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('a spec that changes while a container starts');

const specWith = (content: string) =>
  encodeBody(wire.PodSpec, {
    uid: 'a',
    containers: [{ name: 'main' }],
    volumes: [{ name: 'v', files: { files: [{ path: 'key', content: Buffer.from(content) }] } }],
  });
const contentOf = (spec) => Buffer.from(spec.volumes[0].files.files[0].content).toString();

/** As both runtimes do, it writes the files of the spec that it had when the start began. That takes a second. */
async function startingPod(context: Context) {
  const time = virtualTime(context);
  const disk = { file: '', isFull: false, updates: 0 };
  let known;
  const runtime: any = {
    addPod: (spec) => (known = spec),
    update(spec) {
      if (disk.isFull) throw new Error('no space left on device');
      disk.updates++;
      disk.file = contentOf((known = spec));
    },
    async start({ record }) {
      const content = contentOf(known);
      await new Promise((resolve) => setTimeout(resolve, 1000));
      disk.file = content;
      record({});
      return { ended: new Promise(() => {}), release() {} };
    },
    addressesOf() {},
  };
  const spec = Buffer.from(specWith('old')).toString('base64');
  const host = { runtimeFor: () => runtime, confirmDeadline: () => 0, save() {}, changed() {}, note() {} };
  const worker = new PodWorker({ version: 1, spec, specHash: '00', containers: {} }, host as any);
  worker.permit();
  await time.pass(500);
  worker.update(specWith('new'), '01');
  return { time, disk, worker };
}

test('reaches its files once it runs', async (context) => {
  const { time, disk, worker } = await startingPod(context);
  await time.pass(600);
  assert.ok(worker.containers[0]!.run);
  assert.is(disk.file, 'new');
  worker.wake();
  await time.pass(60_000);
  assert.is(disk.updates, 2);
});

test('reaches them when a full disk has room again', async (context) => {
  const { time, disk } = await startingPod(context);
  disk.isFull = true;
  await time.pass(30_000);
  assert.is(disk.file, 'old');
  disk.isFull = false;
  await time.pass(10_000);
  assert.is(disk.file, 'new');
});

test.run();
