import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** A file that ships with the package, wherever that is installed. */
export function packageFile(path: string): string {
  return join(dirname(createRequire(import.meta.url).resolve('#package')), path);
}
