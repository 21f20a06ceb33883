#!/usr/bin/env node
// The entry of the agent's one-file bundle. It takes the flags of `motelet agent`, with or without that word.
import './require-node.ts';
import '../../../src/command-line/v8-flags.ts';
import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { agentCommand } from './command.ts';
import { adopt } from '../../../src/command-line/environment.ts';
import { runProgram } from '../../../src/command-line/run-program.ts';
import { VERSION } from '../../../src/package/version.ts';

// The optimising compiler costs 5 MiB, and the agent's time goes into system calls.
setFlagsFromString('--no-opt');

const isSubcommand = process.argv[2] === 'agent';
const program = isSubcommand
  ? new Command('motelet').addCommand(agentCommand())
  : agentCommand().name('motelet-agent');
await runProgram(adopt(program.version(VERSION)));
