import { fail, quoted } from '../python/errors.ts';
import { nested } from '../python/limits.ts';
import { paid, str } from '../python/print.ts';
import { isTruthy } from '../python/values.ts';
import { readTuple } from './expressions.ts';
import { tokenize } from './lexer.ts';
import { KEYWORDS } from './literals.ts';
import type { Expression, Scope } from './scope.ts';
import { Tokens } from './tokens.ts';

export type Program = (scope: Scope) => string;

const BRANCH_ENDS = ['elif', 'else', 'endif'];

export function parse(source: string): Program {
  const tokens = new Tokens(tokenize(source));
  const program = readBlock(tokens);
  if (tokens.skip('{%')) fail(`${quoted(tokens.peek().text)} has no "if"`);
  return program;
}

function readBlock(tokens: Tokens): Program {
  const parts: Program[] = [];
  while (tokens.peek().kind !== 'end' && !BRANCH_ENDS.some((word) => tokens.sees('{%', word)))
    parts.push(readPart(tokens));
  return (scope) => parts.reduce((output, part) => output + paid(part(scope)), '');
}

function readPart(tokens: Tokens): Program {
  const { kind, text } = tokens.next();
  if (kind === 'text') return () => text;
  if (text === '{{') {
    const expression = readTuple(tokens, '}}');
    return (scope) => str(expression(scope));
  }
  const tag = tokens.expectName();
  if (tag === 'if') return nested(() => readIf(tokens));
  return tag === 'set' ? readSet(tokens) : fail(`the tag ${quoted(tag)} is not supported`);
}

function readIf(tokens: Tokens): Program {
  const branches: { condition: Expression; body: Program }[] = [];
  do branches.push({ condition: readTuple(tokens, '%}'), body: readBlock(tokens) });
  while (tokens.skip('{%', 'elif'));
  if (tokens.skip('{%', 'else', '%}')) branches.push({ condition: () => true, body: readBlock(tokens) });
  tokens.expect('{%', 'endif', '%}');
  return (scope) => branches.find(({ condition }) => isTruthy(condition(scope)))?.body(scope) ?? '';
}

function readSet(tokens: Tokens): Program {
  const name = tokens.expectName();
  if (KEYWORDS.has(name) || !tokens.skip('=')) fail('"set" is supported only as "set name = value"');
  const expression = readTuple(tokens, '%}');
  return (scope) => {
    const value = expression(scope);
    scope.assigned ??= new Map();
    scope.assigned.set(name, value);
    return '';
  };
}
