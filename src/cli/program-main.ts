// The entry of the bundle with every command but the agent.
import { createProgram } from './program.ts';
import { runProgram } from './run-program.ts';

await runProgram(createProgram());
