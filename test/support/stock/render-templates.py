"""Renders [template, {variable: JSON text}] pairs from standard input with the real Jinja2. An error is null.

Home Assistant's own filters and functions are stood in for by plain Python that follows its source.
"""
import json
import math
import operator
import sys
from datetime import datetime, timezone

from jinja2 import Undefined, filters
from jinja2.sandbox import ImmutableSandboxedEnvironment

ABSENT = object()


def attempt(compute, default):
    try:
        return compute()
    except (ValueError, TypeError):
        if default is ABSENT:
            raise
        return default


def to_int(value, default=ABSENT, base=10):
    result = filters.do_int(value, default, base)
    if result is ABSENT:
        raise ValueError(value)
    return result


def to_bool(value):
    if isinstance(value, (int, float)):
        return bool(value)
    words = ['0', 'false', 'no', 'off', 'disable', '1', 'true', 'yes', 'on', 'enable']
    return words.index(str.lower(value).strip()) >= 5


def rounded(number, precision, method):
    if method in ('ceil', 'floor'):
        number = getattr(math, method)(number * 10.0**precision) / 10.0**precision
    else:
        number = round(number * 2) / 2 if method == 'half' else round(number, precision)
    return number if precision else int(number)


def is_defined(value):
    if isinstance(value, Undefined):
        raise ValueError('undefined')
    return value


def iif(value, if_true=True, if_false=False, if_none=ABSENT):
    return if_none if value is None and if_none is not ABSENT else if_true if value else if_false


def utc(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc)


def to_time(value):
    seconds = attempt(lambda: float(value), None)
    return attempt(lambda: datetime.fromisoformat(value), None) if seconds is None else utc(seconds)


both = {
    'float': lambda value, default=ABSENT: attempt(lambda: float(value), default),
    'int': to_int,
    'bool': lambda value, default=ABSENT: attempt(lambda: to_bool(value), default),
    'is_number': lambda value: attempt(lambda: math.isfinite(float(value)), False),
    'sqrt': lambda value, default=ABSENT: attempt(lambda: math.sqrt(float(value)), default),
    'log': lambda value, base=math.e: math.log(float(value), base),
    'bitwise_and': operator.and_,
    'bitwise_or': operator.or_,
    'bitwise_xor': operator.xor,
    'iif': iif,
    'as_datetime': to_time,
    'as_timestamp': lambda value: datetime.fromisoformat(str(value)).timestamp(),
}
environment = ImmutableSandboxedEnvironment()
environment.globals.update(both, min=min, max=max, pi=math.pi)
environment.tests.update(is_number=both['is_number'])
environment.filters.update(
    both,
    round=lambda value, precision=0, method='common', default=ABSENT: attempt(
        lambda: rounded(float(value), precision, method), default
    ),
    multiply=lambda value, amount: float(value) * amount,
    is_defined=is_defined,
    from_json=lambda value, default=ABSENT: attempt(lambda: json.loads(value), default),
    to_json=lambda value: json.dumps(value, separators=(',', ':'), ensure_ascii=False),
    timestamp_utc=lambda value: utc(value).isoformat(),
    timestamp_local=lambda value: utc(value).isoformat(),
    timestamp_custom=lambda value, pattern='%Y-%m-%d %H:%M:%S', local=True: utc(value).strftime(pattern),
)


def render(source, variables):
    try:
        return environment.from_string(source).render({name: json.loads(text) for name, text in variables.items()})
    except Exception:
        return None


json.dump([render(*case) for case in json.load(sys.stdin.buffer)], sys.stdout)
