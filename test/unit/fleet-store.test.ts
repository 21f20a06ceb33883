import fc from 'fast-check';
import { VirtualTimeScheduler } from 'rxjs';
import * as assert from 'uvu/assert';
import { allocatableOf, freeOf, shortageFor } from '../../src/fleet/store/capacity.ts';
import { isOffered, type FleetEntry } from '../../src/fleet/store/entry.ts';
import { Snapshot } from '../../src/fleet/store/snapshot.ts';
import { usageOf } from '../../src/fleet/summary.ts';
import { MILLI } from '../../src/resources/quantity.ts';
import { device, fedStore, node, peripheral, pod, type Kind } from '../support/fed-store.ts';
import { suite } from '../support/suite.ts';

const test = suite('the fleet store');

const freeCpu = (entry: FleetEntry | undefined) => Number((freeOf(entry!).get('cpu') ?? 0n) / MILLI);
const contents = (snapshot: Snapshot) =>
  Object.fromEntries(snapshot.values().map(({ key }) => [key, snapshot.get(key)]));

function withOneDevice(options?: Parameters<typeof fedStore>[0]) {
  const fed = fedStore(options);
  fed.feed('devices', 'a/pi', device('a/pi'));
  fed.feed('nodes', 'pi', node('pi', 'a/pi'));
  return fed;
}

test('any order of events gives the same snapshot as a rebuild, however far a reader lags', () => {
  const names = fc.constantFrom('x', 'y', 'z');
  const keys = fc.constantFrom('a/x', 'a/y', 'b/x', 'b/z');
  const perhaps = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 3 });
  const change = (kind: Kind, key: fc.Arbitrary<string>, make: (key: string) => fc.Arbitrary<object>) =>
    key.chain((each) => perhaps(make(each)).map((object) => ({ kind, key: each, object })));
  const event = fc.oneof(
    change('devices', keys, (key) =>
      fc
        .tuple(perhaps(names), perhaps(names))
        .map(([nodeName, had]) => ({ ...device(key, { nodeName }), status: { nodeName: had } })),
    ),
    change('nodes', names, (name) => perhaps(keys).map((owner) => node(name, owner))),
    change('pods', keys, (key) =>
      fc
        .tuple(names, fc.constantFrom('Pending', 'Running', 'Failed'))
        .map(([on, phase]) => pod(key, on, {}, phase)),
    ),
    change('peripherals', keys, (key) => names.map((on) => peripheral(key, on))),
  );
  const hasNode = (entry: FleetEntry) => entry.node !== undefined;
  const property = fc.property(
    fc.array(fc.tuple(event, fc.nat(5)), { maxLength: 60, size: 'max' }),
    (steps) => {
      const { store, feed, objects } = fedStore({ maxTombstones: 2 });
      const eager = new Snapshot(store);
      const lagging = new Snapshot(store);
      const view = new Snapshot(store, hasNode);
      for (const [{ kind, key, object }, dice] of steps) {
        feed(kind, key, object);
        eager.refresh();
        if (dice === 0) [lagging, view].forEach((each) => each.refresh());
      }
      const rebuilt = fedStore();
      for (const { kind, key, object } of [...objects.values()].reverse()) rebuilt.feed(kind, key, object);
      const whole = new Snapshot(rebuilt.store);
      const wholeView = new Snapshot(rebuilt.store, hasNode);
      [lagging, view, whole, wholeView].forEach((each) => each.refresh());
      assert.equal(contents(eager), contents(whole));
      assert.equal(contents(lagging), contents(whole));
      assert.equal(contents(view), contents(wholeView));
    },
  );
  fc.assert(property, { seed: 8, numRuns: 500 });
});

test('changes since a generation are the latest of each key, with a tombstone for what has gone', () => {
  const { store, feed } = withOneDevice();
  feed('devices', 'a/other', device('a/other'));
  feed('devices', 'a/gone', device('a/gone'));
  const { generation } = store.changesSince(0);
  feed('pods', 'a/one', pod('a/one', 'pi'));
  feed('devices', 'a/gone');
  feed('pods', 'a/two', pod('a/two', 'pi'));
  const later = store.changesSince(generation);
  assert.equal(
    later.changes.map(({ key, value }) => [key, value?.pods.length]),
    [
      ['a/gone', undefined],
      ['a/pi', 2],
    ],
  );
  assert.equal(store.changesSince(later.generation), {
    generation: later.generation,
    changes: [],
    isWhole: false,
  });
});

test('a snapshot stays as it was until it is refreshed', () => {
  const { store, feed } = withOneDevice();
  const snapshot = new Snapshot(store);
  snapshot.refresh();
  feed('pods', 'a/one', pod('a/one', 'pi'));
  assert.is(freeCpu(snapshot.get('a/pi')), 2000);
  assert.equal(snapshot.refresh(), ['a/pi']);
  assert.is(freeCpu(snapshot.get('a/pi')), 1500);
});

test('a pod counts once, frees its share when it finishes, and free capacity stops at zero', () => {
  const { store, feed } = withOneDevice();
  for (let times = 0; times < 2; times++) feed('pods', 'a/one', pod('a/one', 'pi'));
  assert.is(freeCpu(store.get('a/pi')), 1500);
  feed('pods', 'a/big', pod('a/big', 'pi', { cpu: '3' }));
  assert.is(freeCpu(store.get('a/pi')), 0);
  feed('pods', 'a/big', pod('a/big', 'pi', { cpu: '3' }, 'Succeeded'));
  assert.is(shortageFor(pod('a/next', '', { cpu: '1500m' }), store.get('a/pi')!), undefined);
  assert.is(shortageFor(pod('a/next', '', { cpu: '1501m' }), store.get('a/pi')!), 'cpu');
  assert.is(
    shortageFor(pod('a/next', '', { 'example.com/camera': '1' }), store.get('a/pi')!),
    'example.com/camera',
  );
});

test('an assumed pod counts until it is confirmed, forgotten or expired, and never twice', () => {
  const scheduler = new VirtualTimeScheduler();
  const { store, feed } = withOneDevice({ scheduler });
  const [confirmed, forgotten, expired] = ['a/1', 'a/2', 'a/3'].map((key) => pod(key, 'pi'));
  for (const each of [confirmed, forgotten, expired]) store.assume(each);
  assert.is(freeCpu(store.get('a/pi')), 500);
  assert.throws(() => store.assume(expired), /counted already/);
  feed('pods', 'a/1', confirmed);
  store.forget(confirmed);
  store.forget(forgotten);
  assert.is(freeCpu(store.get('a/pi')), 1000);
  scheduler.flush();
  assert.equal(store.get('a/pi')!.pods, [confirmed]);
});

test('a deleted node is kept while pods remain, is never offered, and is revived by an add', () => {
  const { store, feed } = withOneDevice();
  feed('pods', 'a/one', pod('a/one', 'pi'));
  assert.ok(isOffered(store.get('a/pi')!));
  feed('nodes', 'pi');
  assert.equal(
    [store.get('a/pi')!.pods.length, isOffered(store.get('a/pi')!), usageOf([store.get('a/pi') as any])],
    [1, false, {}],
  );
  feed('nodes', 'pi', node('pi', 'a/pi'));
  assert.is(freeCpu(store.get('a/pi')), 1500);
  feed('devices', 'a/pi');
  assert.equal([isOffered(store.get('pi')!), freeCpu(store.get('pi'))], [false, 0]);
  feed('nodes', 'pi');
  assert.is(store.get('pi')!.pods.length, 1);
  feed('pods', 'a/one');
  assert.is(store.get('pi'), undefined);
});

test("a real node and its pods make no entry, and a device never gets another's Node", () => {
  const { store, feed } = withOneDevice();
  feed('pods', 'a/web', pod('a/web', 'real'));
  feed('nodes', 'real', node('real', undefined));
  feed('devices', 'b/pi', device('b/pi'));
  assert.equal([store.get('real'), store.get('b/pi')!.node], [undefined, undefined]);
});

test('a reservation counts once, whether or not the Node shows it yet', () => {
  const { store, feed } = withOneDevice();
  feed('devices', 'a/pi', device('a/pi', { reserved: { cpu: '300m' } }));
  assert.is(allocatableOf(store.get('a/pi')!).get('cpu'), 1700n * MILLI);
  const shown = node('pi', 'a/pi');
  feed('nodes', 'pi', { ...shown, status: { ...shown.status, allocatable: { cpu: '1700m' } } });
  assert.is(allocatableOf(store.get('a/pi')!).get('cpu'), 1700n * MILLI);
});

test.run();
