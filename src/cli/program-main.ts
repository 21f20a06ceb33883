// The entry of the bundle with every command but the agent.
// The parts of a bundle load in any order, and pki/x509.ts needs this first.
import 'reflect-metadata';
import { optimiseLater } from './optimise-later.ts';
import { createProgram } from './program.ts';
import { runProgram } from './run-program.ts';

optimiseLater();
await runProgram(createProgram());
