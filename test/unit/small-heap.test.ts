import { cachedDataVersionTag } from 'node:v8';
import * as assert from 'uvu/assert';
import { keepHeapSmall, relaxHeapBriefly } from '../../src/protocol/small-heap.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('a small heap');
/** A hash of V8's flags. */
const flags = cachedDataVersionTag;

test('a transfer relaxes it only where it was asked for, and only for a while', async () => {
  const usual = flags();
  relaxHeapBriefly();
  assert.is(flags(), usual);
  keepHeapSmall();
  const small = flags();
  relaxHeapBriefly();
  assert.is.not(flags(), small);
  await until('it to be small again', () => flags() === small);
});

test.run();
