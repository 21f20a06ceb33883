import { PassThrough } from 'node:stream';
import type { Link } from '../channel/link.ts';
import type { Quirks } from '../channel/quirks.ts';
import { guardMetrics, guardPeripherals } from './guards.ts';
import { DeferredHalfClose } from './half-close.ts';
import { Nudger } from './nudger.ts';
import { pauseJob } from './pause.ts';
import { markedExec, signalByScript } from './processes.ts';

/** arhat does not say what it is, so a device gets each workaround unless it has announced that it needs none. */
export function arhatQuirks(link: Link): Quirks {
  const { agent, channel } = link;
  return {
    processes: link.can('kill')
      ? undefined
      : {
          mark: markedExec,
          signal: (sid, signal) => signalByScript(link, sid, signal),
          pause: (sid) => pauseJob(link, sid),
        },
    // It applies sizes that come close together in any order.
    resizeRepeatMs: agent ? undefined : 200,
    noOwnLog: 'the device keeps no log of its own; arhat needs a log file with "kubeLog: true"',
    // It loses all output of a terminal that has no input. So a command gets input that never comes, and a job no terminal.
    inputOf: ({ stdin, tty }) => stdin ?? (tty ? new PassThrough() : undefined),
    hasTerminal: ({ stdin, tty }) => tty && stdin,
    inputRepeater: () => new Nudger(),
    halfClose: () => (link.can('credit') ? undefined : new DeferredHalfClose(channel)),
    // It speaks no JSON.
    guardPeripherals: (facet) => (agent || link.mayBeScript ? facet : guardPeripherals(facet, channel)),
    guardMetrics: (facet) => (agent ? facet : guardMetrics(facet, channel)),
  };
}
