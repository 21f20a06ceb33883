import { statSync } from 'node:fs';
import type { Access } from './driver.ts';

/** The real path of a device file that the owner allows and that is there now. */
export function deviceAt(path: string, access: Access): string {
  const real = access.path(path);
  const stats = statSync(real);
  if (stats.isCharacterDevice() || stats.isBlockDevice()) return real;
  throw new Error(`${path} is not a character or block device`);
}
