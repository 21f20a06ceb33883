import { printable } from '../../protocol/text.ts';
import { TURN } from '../../resources/names.ts';

export function waitingReasons(waitingFor: Record<string, number>): string {
  return Object.entries(waitingFor)
    .map(([reason, count]) => `${count} ${reason === TURN ? 'in the queue' : printable(reason, 64)}`)
    .join(', ');
}
