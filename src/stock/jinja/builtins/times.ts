import { DateTime } from '../python/date-time.ts';
import { numberOf, toFloat } from '../python/numbers.ts';
import { fail } from '../python/errors.ts';
import { expectText, float, isNumeric, typeName, type Value } from '../python/values.ts';
import { ABSENT, binary, builtin, type Builtins, defaultFor, unary } from './builtin.ts';

const isoTimestamp = builtin(
  { default: ABSENT },
  (value, { default: fallback }) =>
    fromTimestamp(value)?.isoformat() ?? defaultFor(value, fallback, 'a timestamp'),
);

/** Each is both a filter and a function. */
export const TIME_FUNCTIONS: Builtins = {
  as_datetime: builtin({ default: ABSENT }, (value, { default: fallback }) => {
    const seconds = toFloat(value);
    const time = seconds === undefined ? parsed(value) : DateTime.fromSeconds(seconds);
    return (
      time ??
      (fallback === ABSENT && typeof value === 'string' ? null : defaultFor(value, fallback, 'a time'))
    );
  }),
  as_timestamp: builtin({ default: ABSENT }, (value, { default: fallback }) => {
    const time = parsed(value);
    return time ? float(time.seconds) : defaultFor(value, fallback, 'a time');
  }),
  as_local: unary((value) => DateTime.fromSeconds(expectTime(value).seconds)),
};

export const TIME_FILTERS: Builtins = {
  timestamp_utc: isoTimestamp,
  timestamp_local: isoTimestamp,
  timestamp_custom: builtin(
    { date_format: '%Y-%m-%d %H:%M:%S', local: true, default: ABSENT },
    (value, options) =>
      fromTimestamp(value)?.strftime(expectText(options.date_format)) ??
      defaultFor(value, options.default, 'a timestamp'),
  ),
};

export const TIME_METHODS: Builtins = {
  isoformat: unary((value) => expectTime(value).isoformat()),
  strftime: binary((value, format) => expectTime(value).strftime(expectText(format))),
  timestamp: unary((value) => float(expectTime(value).seconds)),
};

export function now(): Value {
  return DateTime.fromSeconds(Date.now() / 1000);
}

function fromTimestamp(value: Value): DateTime | undefined {
  return isNumeric(value) ? DateTime.fromSeconds(numberOf(value)) : undefined;
}

function parsed(value: Value): DateTime | undefined {
  if (value instanceof DateTime) return value;
  return typeof value === 'string' ? DateTime.parse(value) : undefined;
}

function expectTime(value: Value): DateTime {
  return value instanceof DateTime ? value : fail(`expected a time, not ${typeName(value)}`);
}
