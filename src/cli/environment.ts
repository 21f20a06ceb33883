import type { Command } from 'commander';

const FALSE_WORDS = ['', '0', 'false', 'no', 'off'];

/** Gives a command and all below it our conventions: a variable for every flag, and one-line errors. */
export function adopt(command: Command): Command {
  for (const option of command.options.filter(({ long }) => long !== '--version')) {
    const name = `MOTELET_${option.name().toUpperCase().replaceAll('-', '_')}`;
    const value = process.env[name]?.toLowerCase();
    // Commander would take a variable as given whatever it holds, even "false" or nothing.
    if (value === undefined || !(option.isBoolean() ? FALSE_WORDS : ['']).includes(value)) option.env(name);
  }
  command.configureOutput({
    outputError(text, write) {
      const problem = text
        .trim()
        .replace(/^error: /, '')
        .replaceAll('\n', ' ');
      write(`motelet: ${problem}; see "${pathOf(command)} --help"\n`);
    },
  });
  command.commands.forEach(adopt);
  return command;
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}
