// The released commit, built from this repository's history, so that what it stores is never our guess.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { cacheRoot } from '../../src/dev/binary-cache.ts';

/** It wrote version 1 of every stored format. */
const COMMIT = '23d6e249a7371bfed4c0723cd8b463df03bbba0c';

/** The rename at the end publishes only a whole build. */
const BUILD = `
git cat-file -e "$0"
mkdir -p "$(dirname "$1")"
staging=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$staging"' EXIT
git archive "$0" | tar -x -C "$staging"
(cd "$staging" && npm ci --ignore-scripts=false --include=dev --prefer-offline --no-audit --no-fund)
[ -d "$1" ] || mv "$staging" "$1"`;

/** Resolves to the directory of its built tree. The first call needs the repository's history and npm's registry. */
export async function builtRelease() {
  const root = join(cacheRoot(process.env), `release-${COMMIT}`);
  if (existsSync(root)) return root;
  await promisify(execFile)('sh', ['-ec', BUILD, COMMIT, root]).catch(({ stderr }) => {
    throw new MissingProgramError(`cannot build the released commit: ${stderr.trim().split('\n').at(-1)}`);
  });
  return root;
}
