#!/usr/bin/env node
import { pathToFileURL } from 'node:url';
import { PROGRAM_RANGE, requireNode } from '../package/node-version.ts';
import { packageFile } from '../package/package-file.ts';

const isAgent = process.argv[2] === 'agent';
if (!isAgent) requireNode(PROGRAM_RANGE);
// Bundled, a command starts in a third of the time, and the agent takes 17 MiB less memory.
await import(pathToFileURL(packageFile(isAgent ? 'dist/motelet-agent.mjs' : 'dist/motelet.mjs')).href);
