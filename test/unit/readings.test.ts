import * as assert from 'uvu/assert';
import { hasMoved, isAlike } from '../../src/protocol/readings.ts';
import { suite } from '../support/suite.ts';

const test = suite('comparing readings');

test('any other text is news, unless a dead band says otherwise', () => {
  assert.equal(
    [hasMoved('1.10', '1.1'), hasMoved('007', '7'), hasMoved('1.2', '1.1', 0.5)],
    [true, true, false],
  );
});

test('a desired number is reached in any spelling, and a large one only exactly', () => {
  const large = '18446744073709551614';
  assert.equal(
    [isAlike('21.5', '21.500000'), isAlike(large, `${large}.0`), isAlike(large, '18446744073709551615')],
    [true, true, false],
  );
});

test.run();
