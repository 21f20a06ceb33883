// The entry of dist/motelet.mjs, the bundle with every command but the agent.
import '../command-line/v8-flags.ts';
import { runProgram } from '../command-line/run-program.ts';
import { createProgram } from './program.ts';

await runProgram(createProgram());
