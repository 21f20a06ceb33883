import * as assert from 'uvu/assert';
import { isTopicFilter, matchesFilter } from '../../src/protocol/topic-filter.ts';
import { suite } from '../support/suite.ts';

const test = suite('matching topics');

/** All of one to four levels. */
function pathsOf(levels: string[]) {
  const byDepth = [levels];
  for (let depth = 1; depth < 4; depth++)
    byDepth.push(byDepth[depth - 1]!.flatMap((path) => levels.map((level) => `${path}/${level}`)));
  return byDepth.flat().filter((path) => path !== '');
}

function matchesLevels([wanted, ...filter]: string[], [level, ...topic]: string[]): boolean {
  if (wanted === '#') return true;
  if (wanted === undefined || level === undefined) return wanted === level;
  return (wanted === '+' || wanted === level) && matchesLevels(filter, topic);
}

test('every short filter matches the topics that it would level by level', () => {
  const topics = pathsOf(['', 'a', 'ab', '$a']);
  const wrong = pathsOf(['', 'a', 'ab', '$a', '+', '#'])
    .filter(isTopicFilter)
    .flatMap((filter) =>
      topics
        .filter((topic) => {
          const isHidden = topic.startsWith('$') && /^[+#]/.test(filter);
          return (
            matchesFilter(filter, topic) !== (!isHidden && matchesLevels(filter.split('/'), topic.split('/')))
          );
        })
        .map((topic) => `${filter} ${topic}`),
    );
  assert.equal(wrong, []);
});

test.run();
