import * as assert from 'uvu/assert';
import { fellInShutdown, fellInSweep } from '../../devices/agent/pods/shutdown-verdict.ts';
import { suite } from '../support/suite.ts';

const test = suite('whether a shutdown caused an exit');
const HOUR = 3_600_000;
const stop = (at: number, isGoingDown = false) => ({ stop: { at, isGoingDown } });
const ofContainer = (at: number) => ({ beganAt: 0, at, exitCode: 0 });
const ofProcess = (at: number, wasSignalled: boolean, exitCode = 0) => ({
  beganAt: 0,
  at,
  exitCode,
  wasSignalled,
});

test('an exit far from every sign of a shutdown is its own, as is one before a power cut', () => {
  const signs = { ...stop(HOUR), sweptAt: 3 * HOUR };
  for (const exit of [ofContainer(2 * HOUR), ofProcess(2 * HOUR, false), ofProcess(2 * HOUR, true)])
    assert.is(fellInShutdown(signs, exit), false);
  for (const exit of [ofContainer(HOUR), ofProcess(HOUR, false)]) assert.is(fellInShutdown({}, exit), false);
});

test("a container's exit shortly before or after either sign is the shutdown's", () => {
  for (const signs of [stop(HOUR), { sweptAt: HOUR }])
    for (const at of [HOUR - 60_000, HOUR + 90_000]) assert.is(fellInShutdown(signs, ofContainer(at)), true);
});

test('a sign from before the run began says nothing about it', () => {
  const exit = { ...ofContainer(HOUR + 20_000), beganAt: HOUR + 10_000 };
  assert.is(fellInShutdown({ ...stop(HOUR, true), sweptAt: HOUR }, exit), false);
  assert.is(fellInSweep(stop(HOUR, true), exit), false);
});

test('a process that had no signal keeps its result, unless it failed while the machine was known to be going down', () => {
  const verdict = (isGoingDown: boolean, exitCode: number) =>
    fellInShutdown(
      { ...stop(HOUR, isGoingDown), sweptAt: HOUR + 9000 },
      ofProcess(HOUR + 1000, false, exitCode),
    );
  assert.equal(
    [verdict(false, 0), verdict(false, 1), verdict(true, 0), verdict(true, 1)],
    [false, false, false, true],
  );
});

test("where the witness left no note, a process's exit after the agent's stop is in doubt", () => {
  assert.is(fellInShutdown(stop(HOUR), ofProcess(HOUR + 1000, false)), true);
  assert.is(fellInShutdown({}, ofProcess(HOUR, true)), true);
});

test('within one boot, a stop of the agent alone makes no exit suspect', () => {
  for (const exit of [ofContainer(HOUR), ofProcess(HOUR, true)])
    assert.is(fellInSweep(stop(HOUR), exit), false);
  assert.is(fellInSweep({ ...stop(HOUR), sweptAt: HOUR }, ofContainer(HOUR)), false);
  assert.is(fellInSweep(stop(HOUR, true), ofContainer(HOUR)), true);
});

test("a process's exit just before the sweep was noted is the sweep's, and so is an earlier death by SIGTERM", () => {
  const signs = { sweptAt: HOUR };
  const exits = [
    ofProcess(HOUR - 200, false),
    ofProcess(HOUR - 900, false, 143),
    ofProcess(HOUR - 900, false, 1),
  ];
  for (const fell of [fellInShutdown, fellInSweep])
    assert.equal(
      exits.map((exit) => fell(signs, exit)),
      [true, true, false],
    );
});

test.run();
