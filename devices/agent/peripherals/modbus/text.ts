import { isUtf8 } from 'node:buffer';
import { BadRequest, type Params } from '../driver-kit/driver.ts';
import { choice, integer, quoted } from '../driver-kit/params.ts';
import type { Codec } from './codec.ts';
import { MAX_READ } from './spans.ts';

/** Two bytes to a register. What follows a NUL is padding, or is left from a longer text. */
export function textCodec(params: Params): Codec {
  const count = integer(params, 'count', [1, MAX_READ.holding]);
  const padding = choice(params, 'padding', ['nul', 'space']) === 'nul' ? 0 : ' ';
  return {
    count,
    decode(bytes) {
      const end = bytes.indexOf(0);
      const text = end < 0 ? bytes : bytes.subarray(0, end);
      return text.toString(isUtf8(text) ? 'utf8' : 'latin1').replace(/ +$/, '');
    },
    encode(value) {
      const text = Buffer.from(value);
      if (text.includes(0)) throw new BadRequest(`${quoted(value)} has a NUL, which would end it`);
      if (text.length > 2 * count)
        throw new BadRequest(
          `${quoted(value)} is too long: it has ${text.length} bytes, and count ${count} holds ${2 * count}`,
        );
      return Buffer.concat([text, Buffer.alloc(2 * count - text.length, padding)]);
    },
  };
}
