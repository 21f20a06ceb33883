/** Names and ids fill it; it is then emptied, and the strings that recur come back at once. */
const MAX_STRINGS = 4096;
/** V8 shares shorter ones itself. */
const LENGTH = { least: 11, most: 2048 };

const known = new Map<string, string>();

function shared(text: string): string {
  if (text.length < LENGTH.least || text.length > LENGTH.most) return text;
  const earlier = known.get(text);
  if (earlier !== undefined) return earlier;
  if (known.size >= MAX_STRINGS) known.clear();
  known.set(text, text);
  return text;
}

/** Thousands of Nodes and pods say the same things, and JSON.parse gives each a copy. This swaps those for one. */
export function shareStrings(object: object): void {
  const fields = object as Record<string, unknown>;
  for (const key in fields) {
    const value = fields[key];
    if (typeof value === 'string') fields[key] = shared(value);
    else if (typeof value === 'object' && value) shareStrings(value);
  }
}
