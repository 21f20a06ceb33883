#!/usr/bin/env node
import { pathToFileURL } from 'node:url';
import { packageFile } from './package-file.ts';

// Bundled, a command starts in a third of the time, and the agent takes 17 MiB less memory.
if (process.argv[2] === 'agent') await import(pathToFileURL(packageFile('dist/motelet-agent.mjs')).href);
else await (await import('./load-program.ts')).loadProgram().program.main();
