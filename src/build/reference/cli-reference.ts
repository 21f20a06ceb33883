import type { Command } from 'commander';

const WIDTH = 110;

function helpOf(command: Command): string {
  let text = '';
  command.configureOutput({
    writeOut: (part) => (text += part),
    getOutHelpWidth: () => WIDTH,
    getOutHasColors: () => false,
  });
  command.outputHelp();
  // The page says once that every flag has a variable.
  return text
    .replace(/(,\s+|\s+\()env:\s+MOTELET_\w+\)/g, (_, before: string) => (before.startsWith(',') ? ')' : ''))
    .trim();
}

/** The commands that do something, each with the words that call it. */
export function leavesOf(command: Command, path = command.name()): [path: string, command: Command][] {
  const below = command
    .createHelp()
    .visibleCommands(command)
    .filter((each) => each.name() !== 'help');
  return below.length > 0
    ? below.flatMap((each) => leavesOf(each, `${path} ${each.name()}`))
    : [[path, command]];
}

export function cliReference(program: Command): string {
  const leaves = leavesOf(program);
  const rows = leaves.map(
    ([path, command]) => `| [\`${path}\`](#${path.replaceAll(' ', '-')}) | ${command.description()} |`,
  );
  return `# Command reference

\`npm run reference\` makes this page from the commands' own help. Every flag also reads \`MOTELET_<FLAG>\`, such as
\`MOTELET_STATE_DIR\`; one that can be repeated takes a list with commas.

| Command | What it does |
| --- | --- |
${rows.join('\n')}
${leaves.map(([path, command]) => `\n## ${path}\n\n\`\`\`text\n${helpOf(command)}\n\`\`\`\n`).join('')}`;
}
