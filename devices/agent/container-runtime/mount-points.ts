import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { Bind } from './container-config.ts';

/** The engine cannot make a mount point inside a volume of files, which is read-only, so we do. */
export function makeMountPoints(ofFiles: Bind[], all: Bind[]): void {
  for (const outer of ofFiles.filter(({ source }) => statSync(source).isDirectory())) {
    for (const inner of all) {
      const within = relative(join('/', outer.target), join('/', inner.target));
      const point = join(outer.source, within);
      if (within.startsWith('..') || existsSync(point)) continue;
      const isDirectory = statSync(inner.source).isDirectory();
      mkdirSync(isDirectory ? point : dirname(point), { recursive: true });
      if (!isDirectory) writeFileSync(point, '');
    }
  }
}
