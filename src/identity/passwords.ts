import { createHash, randomBytes, scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';

const KEY_BYTES = 32;
const stretch = promisify<Buffer, Buffer, number, Buffer>(scrypt);

const sha256 = (bytes: Buffer | string): Buffer => createHash('sha256').update(bytes).digest();

/** 192 random bits need no slow hash, so thousands of devices can log in at once. */
export function generatePassword(): { password: string; hash: string } {
  const password = randomBytes(24).toString('hex');
  return { password, hash: `sha256:${sha256(password).toString('hex')}` };
}

/** `scrypt:<salt>:<key>` in hex, with N=16384, r=8 and p=1. */
export async function hashChosenPassword(password: string): Promise<string> {
  const salt = randomBytes(16);
  const key = await stretch(Buffer.from(password), salt, KEY_BYTES);
  return `scrypt:${salt.toString('hex')}:${key.toString('hex')}`;
}

/** The hash that the password fits, if any. */
export async function matchingHash(password: Buffer, hashes: string[]): Promise<string | undefined> {
  for (const hash of hashes) {
    const [scheme, ...fields] = hash.split(':');
    const [expected, salt] = fields.reverse().map((hex) => Buffer.from(hex, 'hex'));
    if (expected?.length !== KEY_BYTES || scheme !== (salt ? 'scrypt' : 'sha256')) continue;
    const actual = salt ? await stretch(password, salt, KEY_BYTES) : sha256(password);
    if (timingSafeEqual(expected, actual)) return hash;
  }
  return undefined;
}
