// Jinja's grammar of expressions, from the loosest binding to the tightest.
import { type Builtin, call, find, NOTHING_NAMED } from '../builtins/builtin.ts';
import { FILTERS, FUNCTIONS } from '../builtins/filters.ts';
import { METHODS } from '../builtins/methods.ts';
import { TESTS } from '../builtins/tests.ts';
import { fail } from '../python/errors.ts';
import { nested } from '../python/limits.ts';
import { OPERATORS, withSign } from '../python/arithmetic.ts';
import { type Comparison, COMPARISONS } from '../python/compare.ts';
import { member, slice } from '../python/members.ts';
import { Dict, isTruthy, Tuple } from '../python/values.ts';
import { readLiteral } from './literals.ts';
import { type Expression, variable } from './scope.ts';
import type { Tokens } from './tokens.ts';

interface Arguments {
  values: Expression[];
  named: [name: string, value: Expression][];
}

// Unlike in Python, `**` groups from the left, and binds looser than a sign.
const PRECEDENCE = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']] as const;
const NONE: Expression = () => null;

/** An expression, or several with commas between them, which are a tuple. */
export function readTuple(tokens: Tokens, closing: string): Expression {
  const first = readExpression(tokens);
  if (!tokens.skip(',')) {
    tokens.expect(closing);
    return first;
  }
  const items = [first, ...tokens.separated(closing, () => readExpression(tokens))];
  return (scope) => new Tuple(items.map((item) => item(scope)));
}

function readExpression(tokens: Tokens): Expression {
  return nested(() => {
    let result = readOr(tokens);
    while (tokens.skip('if')) {
      const chosen = result;
      const condition = readOr(tokens);
      const otherwise = tokens.skip('else') ? readExpression(tokens) : undefined;
      result = (scope) => (isTruthy(condition(scope)) ? chosen(scope) : otherwise?.(scope));
    }
    return result;
  });
}

function readOr(tokens: Tokens): Expression {
  return readLogic(tokens, 'or', () => readLogic(tokens, 'and', () => readNot(tokens)));
}

function readLogic(tokens: Tokens, word: 'and' | 'or', readOperand: () => Expression): Expression {
  let result = readOperand();
  while (tokens.skip(word)) {
    const left = result;
    const right = readOperand();
    result = (scope) => {
      const value = left(scope);
      return isTruthy(value) === (word === 'or') ? value : right(scope);
    };
  }
  return result;
}

function readNot(tokens: Tokens): Expression {
  return tokens.skip('not') ? negated(nested(() => readNot(tokens))) : readComparisons(tokens);
}

function negated(operand: Expression): Expression {
  return (scope) => !isTruthy(operand(scope));
}

function readComparisons(tokens: Tokens): Expression {
  const first = readArithmetic(tokens, 0);
  const chain: [Comparison, Expression][] = [];
  for (;;) {
    const word = tokens.skip('not', 'in')
      ? 'not in'
      : tokens.skipOneOf(['==', '!=', '<', '<=', '>', '>=', 'in']);
    if (!word) break;
    chain.push([COMPARISONS[word], readArithmetic(tokens, 0)]);
  }
  if (chain.length === 0) return first;
  return (scope) => {
    let left = first(scope);
    for (const [holds, operand] of chain) {
      const right = operand(scope);
      if (!holds(left, right)) return false;
      left = right;
    }
    return true;
  };
}

function readArithmetic(tokens: Tokens, level: number): Expression {
  const symbols = PRECEDENCE[level];
  if (!symbols) return readFilters(tokens, readSigned(tokens));
  let result = readArithmetic(tokens, level + 1);
  for (let symbol = tokens.skipOneOf(symbols); symbol; symbol = tokens.skipOneOf(symbols)) {
    const left = result;
    const operator = OPERATORS[symbol];
    const right = readArithmetic(tokens, level + 1);
    result = (scope) => operator(left(scope), right(scope));
  }
  return result;
}

function readFilters(tokens: Tokens, subject: Expression): Expression {
  let result = subject;
  for (let word = tokens.skipOneOf(['|', 'is']); word; word = tokens.skipOneOf(['|', 'is'])) {
    if (word === 'is') result = readTest(tokens, result);
    else result = calling(find(FILTERS, 'filter', tokens.expectName()), readArguments(tokens, [result]));
  }
  return result;
}

function readTest(tokens: Tokens, subject: Expression): Expression {
  const isNegated = tokens.skip('not');
  const test = find(TESTS, 'test', tokens.expectName());
  const { kind, text } = tokens.peek();
  // One argument needs no parentheses.
  const isBare = kind === 'symbol' ? ['[', '{'].includes(text) : !['else', 'or', 'and'].includes(text);
  const result = calling(
    test,
    isBare ? { values: [subject, readPath(tokens)], named: [] } : readArguments(tokens, [subject]),
  );
  return isNegated ? negated(result) : result;
}

function readSigned(tokens: Tokens): Expression {
  const sign = tokens.skipOneOf(['-', '+']);
  if (!sign) return readPath(tokens);
  const operand = nested(() => readSigned(tokens));
  return (scope) => withSign(operand(scope), sign === '-' ? -1 : 1);
}

function readPath(tokens: Tokens): Expression {
  let result = readPrimary(tokens);
  for (let symbol = tokens.skipOneOf(['.', '[']); symbol; symbol = tokens.skipOneOf(['.', '[']))
    result = symbol === '.' ? readAttribute(tokens, result) : readSubscript(tokens, result);
  return result;
}

function readAttribute(tokens: Tokens, owner: Expression): Expression {
  const key = tokens.peek().kind === 'integer' ? readLiteral(tokens) : tokens.expectName();
  if (typeof key === 'string' && tokens.sees('('))
    return calling(find(METHODS, 'method', key), readArguments(tokens, [owner]));
  return (scope) => member(owner(scope), key);
}

function readSubscript(tokens: Tokens, owner: Expression): Expression {
  const readBound = (): Expression => (tokens.sees(':') || tokens.sees(']') ? NONE : readExpression(tokens));
  const key = tokens.sees(':') ? NONE : readExpression(tokens);
  if (tokens.skip(']')) return (scope) => member(owner(scope), key(scope));
  tokens.expect(':');
  const bounds = [key, readBound(), tokens.skip(':') ? readBound() : NONE];
  tokens.expect(']');
  return (scope) =>
    slice(
      owner(scope),
      bounds.map((bound) => bound(scope)),
    );
}

function readPrimary(tokens: Tokens): Expression {
  const literal = readLiteral(tokens);
  if (literal !== undefined) return () => literal;
  if (tokens.skip('(', ')')) return () => new Tuple([]);
  if (tokens.skip('(')) return readTuple(tokens, ')');
  if (tokens.skip('{')) return readDict(tokens);
  if (tokens.skip('[')) {
    const items = tokens.separated(']', () => readExpression(tokens));
    return (scope) => items.map((item) => item(scope));
  }
  if (tokens.peek().kind !== 'name') tokens.failExpecting('a value');
  const name = tokens.expectName();
  if (tokens.sees('(')) return calling(find(FUNCTIONS, 'function', name), readArguments(tokens, []));
  return (scope) => variable(scope, name);
}

function readDict(tokens: Tokens): Expression {
  const entries = tokens.separated('}', () => {
    const key = readExpression(tokens);
    tokens.expect(':');
    return { key, value: readExpression(tokens) };
  });
  return (scope) => entries.reduce((dict, { key, value }) => dict.set(key(scope), value(scope)), new Dict());
}

/** Those in parentheses, if there are any, come after `values`. */
function readArguments(tokens: Tokens, values: Expression[]): Arguments {
  const named: Arguments['named'] = [];
  if (!tokens.skip('(')) return { values, named };
  tokens.separated(')', () => {
    if (tokens.peek(1).text === '=') {
      const name = tokens.expectName();
      tokens.expect('=');
      named.push([name, readExpression(tokens)]);
    } else if (named.length > 0) fail('an argument without a name follows one with a name');
    else values.push(readExpression(tokens));
  });
  return { values, named };
}

function calling(target: Builtin, { values, named }: Arguments): Expression {
  return (scope) =>
    call(
      target,
      values.map((value) => value(scope)),
      named.length === 0 ? NOTHING_NAMED : new Map(named.map(([name, value]) => [name, value(scope)])),
    );
}
