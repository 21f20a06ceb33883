import { Argument, Command, type Option } from 'commander';
import { ChoicesOption } from '../command-line/flag-values.ts';

/** Each asks the program, so that it need not be made anew for another release. With no answer, files are offered. */
const SCRIPTS: Record<string, string> = {
  bash: `_motelet() { mapfile -t COMPREPLY < <(motelet __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}"); }
complete -o default -F _motelet motelet`,
  zsh: `_motelet() {
  local -a found
  found=(\${(f)"$(motelet __complete -- "\${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -U compinit && compinit; }
compdef _motelet motelet`,
  fish: `function __motelet
  motelet __complete -- (commandline -opc)[2..] (commandline -ct | string collect -a)
end
complete -c motelet -f -n '__motelet | string length -q' -a '(__motelet)'`,
};

function valuesOf(option: Option, typed: string): string[] {
  if (!(option instanceof ChoicesOption)) return option.argChoices ?? [];
  const chosen = typed.split(',').slice(0, -1);
  return option.allowed
    .filter((value) => !chosen.includes(value))
    .map((value) => [...chosen, value].join(','));
}

function candidatesFor(program: Command, words: string[]): string[] {
  const help = program.createHelp();
  const typed = words.at(-1) ?? '';
  let command = program;
  let awaitsValue: Option | undefined;
  for (const word of words.slice(0, -1).filter((each) => each !== '=')) {
    if (word === '--') return [];
    const option = command.options.find(
      ({ long, short, required }) => required && [long, short].includes(word),
    );
    if (!awaitsValue) command = command.commands.find((each) => each.name() === word) ?? command;
    awaitsValue = awaitsValue ? undefined : option;
  }
  const flags = help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  const names = [
    ...help.visibleCommands(command).map((each) => each.name()),
    ...(command.registeredArguments[0]?.argChoices ?? []),
  ];
  const all = awaitsValue ? valuesOf(awaitsValue, typed) : typed.startsWith('-') ? flags : names;
  return all.filter((each) => each.startsWith(typed));
}

/** `words` are those after the program's name. The last is the one being typed, and may be empty. */
export function completionsOf(program: Command, words: string[]): string[] {
  // For --flag=value, bash gives three words, and the other shells one.
  if (words.at(-1) === '=') return candidatesFor(program, [...words, '']);
  const [, flag, value = ''] = /^(--[^=]+)=(.*)$/.exec(words.at(-1) ?? '') ?? [];
  return flag
    ? candidatesFor(program, [...words.slice(0, -1), flag, value]).map((each) => `${flag}=${each}`)
    : candidatesFor(program, words);
}

export function addCompletion(program: Command): void {
  const script = new Command('completion')
    .description('Print the script that completes commands and flags in a shell')
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .addHelpText(
      'after',
      '\nExamples:\n  source <(motelet completion bash)\n  source <(motelet completion zsh)\n  motelet completion fish | source',
    )
    .action((shell: string) => console.log(SCRIPTS[shell]));
  const answer = new Command('__complete').argument('[words...]').action((words: string[]) => {
    for (const each of completionsOf(program, words)) console.log(each);
  });
  program.addCommand(script).addCommand(answer, { hidden: true });
}
