import { scryptSync } from 'node:crypto';
import * as assert from 'uvu/assert';
import { generatePassword, hashChosenPassword, matchingHash } from '../../src/identity/passwords.ts';
import { suite } from '../support/suite.ts';

const test = suite('passwords');
const SHA256_OF_ABC = 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad';

const match = (password: string, hashes: string[]) => matchingHash(Buffer.from(password), hashes);

test('a generated password has 192 bits, and fits its own hash only', async () => {
  const one = generatePassword();
  const other = generatePassword();
  assert.match(one.password, /^[0-9a-f]{48}$/);
  assert.is(await match(one.password, [other.hash, one.hash]), one.hash);
  for (const wrong of [other.password, '', `${one.password}\n`, one.hash]) {
    assert.is(await match(wrong, [one.hash]), undefined);
  }
});

test('a hash made with sha256sum fits, in either case', async () => {
  for (const hash of [`sha256:${SHA256_OF_ABC}`, `sha256:${SHA256_OF_ABC.toUpperCase()}`]) {
    assert.is(await match('abc', [hash]), hash);
  }
});

test('a chosen password is salted and stretched with the stated scrypt parameters', async () => {
  const hash = await hashChosenPassword('pässword');
  assert.is.not(await hashChosenPassword('pässword'), hash);
  const [, salt = '', key] = /^scrypt:([0-9a-f]{32}):([0-9a-f]{64})$/.exec(hash) ?? [];
  assert.is(
    scryptSync('pässword', Buffer.from(salt, 'hex'), 32, { N: 16384, r: 8, p: 1 }).toString('hex'),
    key,
  );
  assert.is(await match('pässword', [generatePassword().hash, hash]), hash);
  assert.is(await match('password', [hash]), undefined);
});

test('no hash, a damaged one or one of an unknown scheme lets nobody in', async () => {
  assert.is(await match('', []), undefined);
  const hashes = [
    '',
    'abc',
    'sha256:',
    'sha256:zz',
    'scrypt::',
    `scrypt:${SHA256_OF_ABC}`,
    `md5:${SHA256_OF_ABC}`,
  ];
  for (const password of ['', 'abc']) assert.is(await match(password, hashes), undefined);
});

test.run();
