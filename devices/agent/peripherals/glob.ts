// Not picomatch or minimatch: these patterns grant access, and there `?` cannot be made literal, nor the `\x20` of udev.
/** The names in a path, without empty ones and `.`. */
export function namesIn(path: string): string[] {
  return path.split('/').filter((name) => name !== '' && name !== '.');
}

/** Whether one name fits a pattern in which `*` stands for any characters. */
export function nameMatches(pattern: string, name: string): boolean {
  const literals = pattern.split(/\*+/).map((text) => text.replace(/[\\^$.+?()[\]{}|]/g, '\\$&'));
  return new RegExp(`^${literals.join('.*')}$`).test(name);
}

/** Whether the pattern matches the path or a directory above it. `**` stands for any number of names. */
export function covers(pattern: string[], names: string[]): boolean {
  const [first, ...rest] = pattern;
  if (first === undefined) return true;
  if (first === '**') return covers(rest, names) || names.some((_, at) => covers(rest, names.slice(at + 1)));
  return names[0] !== undefined && nameMatches(first, names[0]) && covers(rest, names.slice(1));
}
