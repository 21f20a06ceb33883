#!/usr/bin/env node
import { pathToFileURL } from 'node:url';
import { packageFile } from './package-file.ts';

// Bundled, a command starts in a third of the time, and the agent takes 17 MiB less memory.
const bundle = process.argv[2] === 'agent' ? 'dist/motelet-agent.mjs' : 'dist/program/program-main.js';
await import(pathToFileURL(packageFile(bundle)).href);
