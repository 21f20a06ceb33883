import { printable } from '../../protocol/text.ts';
import { Unsupported } from '../errors.ts';
import { commandOf, type Command, type Reply } from './replies.ts';

/** The words of a job, as Tasmota's console takes them. One word may hold the whole line. */
export function commandIn(words: string[]): Command {
  const { name, payload } = commandOf(words.join(' ').trim());
  if (!/^[A-Za-z]\w{0,31}$/.test(name))
    throw new Unsupported(
      `"${printable(name, 63)}" is no Tasmota command, which has only letters and digits`,
    );
  if (/^(backlog[2-9]|json)$/i.test(name))
    throw new Unsupported(`nothing shows when ${name} has ended; use Backlog`);
  return { name, payload: payload.trim() };
}

/** A line for each. */
export const textOfReplies = (replies: Reply[]): string =>
  replies.map(({ json }) => JSON.stringify(json)).join('\n');
