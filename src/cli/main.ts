#!/usr/bin/env node
import { pathToFileURL } from 'node:url';
import { packageFile } from './package-file.ts';

if (process.argv[2] === 'agent') {
  // Loaded as one file, the agent takes 17 MiB less memory.
  await import(pathToFileURL(packageFile('dist/motelet-agent.mjs')).href);
} else {
  const [{ createProgram }, { runProgram }] = await Promise.all([
    import('./program.ts'),
    import('./run-program.ts'),
  ]);
  await runProgram(createProgram());
}
