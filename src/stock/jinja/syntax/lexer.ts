import { fail, quoted } from '../python/errors.ts';
import { TEMPLATE_LIMITS } from '../python/limits.ts';

export interface Token {
  /** A symbol is an operator, a bracket or a delimiter such as `{{`. Text is what stands between tags. */
  kind: 'text' | 'symbol' | 'name' | 'string' | 'integer' | 'float' | 'end';
  /** As it is written. */
  text: string;
}

const TAG_START = /\{([{%#])([-+]?)/g;
const TAG_ENDS = new Map([
  ['{', /(-?)(\}\})/y],
  ['%', /([-+]?)(%\})/y],
]);
const SPACE = /\s*/y;
const PATTERNS: [Token['kind'], RegExp][] = [
  // After a dot, as in `list.0.1`, digits are an index.
  ['float', /(?<!\.)\d(?:_?\d)*(?:(?:\.\d(?:_?\d)*)?e[+-]?\d(?:_?\d)*|\.\d(?:_?\d)*)/iy],
  ['integer', /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*/iy],
  ['name', /[\p{ID_Start}_]\p{ID_Continue}*/uy],
  ['string', /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/sy],
  ['symbol', /\*\*|\/\/|[=!<>]=|[-+*/%~<>=.,:|()[\]{}]/y],
];

interface TagEnd {
  at: number;
  /** It ends with a `-`, which removes the whitespace that follows. */
  trims: boolean;
}

export function tokenize(template: string): Token[] {
  const source = template.replace(/\r\n?/g, '\n').replace(/\n$/, '');
  const tokens: Token[] = [];
  let previous: TagEnd = { at: 0, trims: false };
  for (;;) {
    const tag = matchAt(TAG_START, source, previous.at);
    let text = source.slice(previous.at, tag?.index);
    if (previous.trims) text = text.trimStart();
    if (tag?.[2] === '-') text = text.trimEnd();
    if (text) add(tokens, { kind: 'text', text });
    if (!tag) return tokens;
    const start = tag.index + tag[0].length;
    const ending = TAG_ENDS.get(tag[1]!);
    if (ending) add(tokens, { kind: 'symbol', text: `{${tag[1]}` });
    previous = ending ? readTag(source, start, ending, tokens) : skipComment(source, start);
  }
}

function readTag(source: string, start: number, ending: RegExp, tokens: Token[]): TagEnd {
  // Within a dictionary, `}}` closes two of them and not the tag.
  let braces = 0;
  for (let at = start; ;) {
    at += matchAt(SPACE, source, at)?.[0].length ?? 0;
    const end = braces === 0 ? matchAt(ending, source, at) : null;
    if (end) {
      add(tokens, { kind: 'symbol', text: end[2]! });
      return { at: at + end[0].length, trims: end[1] === '-' };
    }
    const token = readToken(source, at);
    if (token.text === '{') braces++;
    if (token.text === '}') braces--;
    add(tokens, token);
    at += token.text.length;
  }
}

function readToken(source: string, at: number): Token {
  for (const [kind, pattern] of PATTERNS) {
    const match = matchAt(pattern, source, at);
    if (match) return { kind, text: match[0] };
  }
  fail(at < source.length ? `cannot read ${quoted(source.slice(at))}` : 'a tag is not closed');
}

function skipComment(source: string, start: number): TagEnd {
  const end = source.indexOf('#}', start);
  if (end < 0) fail('a comment is not closed');
  return { at: end + 2, trims: end > start && source[end - 1] === '-' };
}

function add(tokens: Token[], token: Token): void {
  if (tokens.push(token) > TEMPLATE_LIMITS.tokens) fail(`it has more than ${TEMPLATE_LIMITS.tokens} tokens`);
}

function matchAt(pattern: RegExp, source: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(source);
}
