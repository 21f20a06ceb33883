// Sparkplug has no reply and no boot count. A restart is proved by a death after the command, and then a birth.
import { NotSent, Unconfirmed, Unsupported } from '../errors.ts';
import type { Checkpoint, InterpreterContext, Job } from '../interpreter.ts';
import { writeCommand } from './command.ts';
import { BOOLEAN } from './datatypes.ts';
import type { Located } from './edge-nodes.ts';
import type { Metric, Metrics } from './metrics.ts';
import { sendCommand } from './send.ts';

/** The checkpoint. */
type Evidence = {
  /** Of an edge node, before the command. */
  bdSeq?: string;
  isSent?: boolean;
  hasDied?: boolean;
};

/** Not awaited, as the session may end with the node's next message. */
function note(job: Job, evidence: Evidence): void {
  job.checkpoint(evidence).catch(() => {});
}

function rebootOf({ node, endpoint }: Located, metrics: Metrics): Metric {
  const name = endpoint === node.own ? 'Node Control/Reboot' : 'Device Control/Reboot';
  const metric = metrics.get(name);
  if (metric?.datatype !== BOOLEAN) throw new Unsupported(`its birth has no Boolean metric ${name}`);
  return metric;
}

/** `deaths` is the count from before the command. */
async function prove(
  context: InterpreterContext,
  { node, endpoint }: Located,
  { bdSeq, hasDied, deaths }: Evidence & { deaths: number },
  job: Job,
): Promise<void> {
  const isNode = endpoint === node.own;
  const [death, birth] = isNode ? ['NDEATH', 'NBIRTH'] : ['DDEATH', 'DBIRTH'];
  const hasOtherBdSeq = (): boolean => isNode && endpoint.births > 0 && node.bdSeq !== bdSeq;
  if (!hasDied) {
    await context.until(`its ${death}`, () => endpoint.deaths > deaths || hasOtherBdSeq(), job.signal);
    job.print('It has gone offline.');
    note(job, { bdSeq, isSent: true, hasDied: true });
  }
  // A death ends a birth, so one that holds is new.
  await context.until(`its new ${birth}`, () => endpoint.metrics, job.signal);
  const counts = isNode && bdSeq && node.bdSeq ? ` (bdSeq ${bdSeq}, now ${node.bdSeq})` : '';
  job.print(`It has sent a new ${birth}${counts}.`);
  job.print('Sparkplug has no boot count: a link that dropped after the command would look the same.');
}

export async function restart(context: InterpreterContext, located: Located, job: Job): Promise<void> {
  const { node, endpoint } = located;
  if (endpoint.metrics) rebootOf(located, endpoint.metrics);
  const evidence: Evidence = endpoint === node.own ? { bdSeq: node.bdSeq } : {};
  const { deaths } = endpoint;
  await job.checkpoint(evidence);
  const command = (metrics: Metrics): Uint8Array => {
    if (endpoint.deaths !== deaths) throw new NotSent('it went offline before the command could leave');
    return writeCommand(rebootOf(located, metrics), true);
  };
  await sendCommand(context, endpoint, command, job.signal);
  note(job, { ...evidence, isSent: true });
  job.print('Asked it to reboot.');
  await prove(context, located, { ...evidence, deaths }, job);
}

export async function resume(
  context: InterpreterContext,
  located: Located,
  checkpoint: Checkpoint,
  job: Job,
): Promise<void> {
  const { bdSeq, isSent, hasDied } = checkpoint as Evidence;
  // Whatever ended that session has made the node reconnect, with or without the command.
  if (!isSent)
    throw new Unconfirmed('the session ended as the command was to leave, so a new birth proves nothing');
  // In the gateway a new session is a new connection, and so an edge node's death. It says nothing of a device behind it.
  const hasReconnected = !context.isShared && located.endpoint === located.node.own;
  return prove(context, located, { bdSeq, hasDied: hasDied || hasReconnected, deaths: 0 }, job);
}
