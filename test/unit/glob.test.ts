import * as assert from 'uvu/assert';
import { covers, namesIn } from '../../devices/agent/peripherals/glob.ts';
import { suite } from '../support/suite.ts';

const test = suite('the patterns of --peripheral-path');

const allows = (pattern: string, path: string) => covers(namesIn(pattern), namesIn(path));

test('a pattern covers what is below its match, and only ** crosses names', () => {
  assert.ok(allows('/sys/class/hwmon/*', '/sys/class/hwmon/hwmon0/temp1_input'));
  assert.ok(allows('/sys/**/value', '/sys/class/gpio/gpio4/value'));
  assert.not(allows('/sys/*/value', '/sys/class/gpio/gpio4/value'));
});

test('every character but * stands for itself', () => {
  assert.ok(allows('/dev/disk/by-label/A\\x20B*', '/dev/disk/by-label/A\\x20B1'));
  for (const pattern of ['/dev/?', '/dev/(a|b)', '/dev/[ab]', '/dev/{a,b}', '/dev/"a"']) {
    assert.ok(allows(pattern, pattern), pattern);
    assert.not(allows(pattern, '/dev/a'), pattern);
  }
});

test.run();
