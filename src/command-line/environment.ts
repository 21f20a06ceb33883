import type { EventEmitter } from 'node:events';
import type { Command, Option } from 'commander';
import { printable } from '../protocol/text.ts';

const FALSE_WORDS = ['', '0', 'false', 'no', 'off'];

/** Gives a command and all below it our conventions: a variable for every flag, and one-line errors. */
export function adopt(command: Command): Command {
  for (const option of command.options.filter(({ long }) => long !== '--version'))
    addVariable(command, option);
  command.configureOutput({
    outputError(text, write) {
      // Commander quotes the value, which may be a token, or a URL with a password.
      const problem = printable(
        text
          .replace(/^error: |\.?\s*$/g, '')
          .replace(/:\/\/[^']*@/g, '://...@')
          .replace(/mt1\.[\w-]+/g, 'mt1...'),
        1000,
      );
      const isCommandsOwn = problem.startsWith('unknown option') && command.usage().includes(' -- ');
      write(
        `motelet: ${problem}${isCommandsOwn ? "; if it is your command's, put -- before that" : ''}; see "${pathOf(command)} --help"\n`,
      );
    },
  });
  if (command.commands.length > 0)
    command.addHelpText(
      'after',
      ({ command: group }) => `\nFor a command's flags and an example: ${pathOf(group)} COMMAND --help`,
    );
  command.commands.forEach(adopt);
  return command;
}

function addVariable(command: Command, option: Option): void {
  const name = `MOTELET_${option.name().toUpperCase().replaceAll('-', '_')}`;
  const value = process.env[name]?.toLowerCase();
  // Commander would take a variable as given whatever it holds, even "false" or nothing.
  const isUnset = value !== undefined && (option.isBoolean() ? FALSE_WORDS : ['']).includes(value);
  // It listens for a variable only if the option had one when it was added, so each is added anew, in turn.
  (command.options as Option[]).splice(command.options.indexOf(option), 1);
  (command as unknown as EventEmitter).removeAllListeners(`option:${option.name()}`);
  command.addOption(isUnset ? option : option.env(name));
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}
