import { Option } from 'commander';

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'print as JSON').choices(['json']);
}

export function print({ output }: { output?: 'json' }, facts: object, text: string): void {
  console.log(output === 'json' ? JSON.stringify(facts, undefined, 2) : text);
}
