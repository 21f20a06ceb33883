import { NotSent, Unsupported } from '../errors.ts';
import type { Checkpoint, Interpreter, InterpreterContext, Job } from '../interpreter.ts';
import type { StockMessage } from '../message.ts';
import { slugOf } from '../names.ts';
import type { Value } from '../thing.ts';
import { valueFor } from '../values.ts';
import { REBIRTH, writeCommand } from './command.ts';
import { PayloadReader } from './compression.ts';
import { bdSeqOf, type EdgeNode } from './edge-node.ts';
import { EdgeNodes, type Located } from './edge-nodes.ts';
import type { Metric, Metrics } from './metrics.ts';
import { PrimaryHost } from './primary-host.ts';
import { restart, resume } from './restart.ts';
import type { Payload } from './schema.ts';
import { sendCommand } from './send.ts';
import { parseTopic, type Topic } from './topic.ts';

function writable(metrics: Metrics, path: string): Metric & Required<Pick<Metric, 'description'>> {
  const metric = metrics.get(path);
  if (!metric?.description?.isWritable) throw new Unsupported(`${slugOf(path)} cannot be written`);
  return { ...metric, description: metric.description };
}

/** A Sparkplug host application. */
export class SparkplugInterpreter implements Interpreter {
  readonly #context: InterpreterContext;
  readonly #nodes: EdgeNodes;
  readonly #primaryHost: PrimaryHost;
  readonly #payloads = new PayloadReader();

  constructor(context: InterpreterContext) {
    this.#context = context;
    this.#nodes = new EdgeNodes(context);
    this.#primaryHost = new PrimaryHost(context, () =>
      this.#nodes.values().some(({ own }) => own.isAvailable),
    );
    this.#nodes.restore();
    // They were born before we came, and may have nothing to report for days.
    if (context.isShared) for (const node of this.#nodes.values()) node.missed();
    context.closed.addEventListener('abort', () => {
      this.#primaryHost.stop();
      for (const node of this.#nodes.values()) node.stop();
    });
  }

  receive(message: StockMessage): boolean {
    const topic = parseTopic(message.topic);
    if (!topic) return false;
    if (topic.verb === 'CMD') return true;
    if (message.isRetained) this.#retained(topic);
    else if (topic.verb === 'DEATH' && topic.device === undefined)
      this.#nodes.get(topic)?.nodeDeath(message, this.#bdSeqIn(message));
    else this.#sequenced(this.#nodes.at(topic), topic, message);
    return true;
  }

  joined(will: StockMessage | undefined): void {
    const topic = will && parseTopic(will.topic);
    if (will && topic?.verb === 'DEATH' && topic.device === undefined) this.#nodes.at(topic).connected(will);
  }

  subscribed(filter: string): void {
    this.#primaryHost.subscribed(filter);
  }

  async write(
    thing: string,
    property: string,
    value: NonNullable<Value>,
    signal: AbortSignal,
  ): Promise<void> {
    const command = (metrics: Metrics): Uint8Array => writeCommand(writable(metrics, property), value);
    await sendCommand(this.#context, this.#locate(thing).endpoint, command, signal);
  }

  /** Without data, a Boolean is set to true. */
  async operate(thing: string, operation: string, data: string, signal: AbortSignal): Promise<undefined> {
    const command = (metrics: Metrics): Uint8Array => {
      const metric = writable(metrics, operation);
      const text = data.trim() || (metric.description.type === 'boolean' ? 'true' : '');
      return writeCommand(metric, valueFor(text, slugOf(operation), metric.description));
    };
    await sendCommand(this.#context, this.#locate(thing).endpoint, command, signal);
    return undefined;
  }

  async refresh(thing: string, signal: AbortSignal): Promise<void> {
    const { node, endpoint } = this.#locate(thing);
    // A node reports each change, so while nothing is missing its values are current, and other hosts are spared.
    const canAsk = !this.#context.isShared && node.own.metrics?.get(REBIRTH) !== undefined;
    if (!canAsk && !node.needsRebirth) return;
    const { births } = endpoint;
    // Otherwise a rebirth is under way.
    if (endpoint.metrics) node.rebirths.demand();
    await this.#context.until('its birth', () => endpoint.births > births, signal);
  }

  forget(thing: string): void {
    this.#nodes.forget(thing);
  }

  async restart(thing: string, job: Job): Promise<void> {
    await restart(this.#context, this.#locate(thing), job);
  }

  async resume(thing: string, checkpoint: Checkpoint, job: Job): Promise<void> {
    const located = await this.#context.until('its birth', () => this.#nodes.locate(thing), job.signal);
    await resume(this.#context, located, checkpoint, job);
  }

  #locate(thing: string): Located {
    const located = this.#nodes.locate(thing);
    if (!located) throw new NotSent('it has sent no birth');
    return located;
  }

  /** Nothing may be retained [payloads-nbirth-retain]. A copy of any age only shows whom to ask. */
  #retained(topic: Topic): void {
    const node = topic.verb === 'BIRTH' ? this.#nodes.at(topic) : undefined;
    if (node && !node.own.metrics) node.missed();
  }

  /** A will that is empty, or unreadable, is a death all the same. */
  #bdSeqIn({ payload }: StockMessage): string | undefined {
    try {
      return bdSeqOf(this.#payloads.read(payload));
    } catch {
      return undefined;
    }
  }

  #sequenced(node: EdgeNode, { verb, device }: Topic, message: StockMessage): void {
    let payload: Payload;
    try {
      payload = this.#payloads.read(message.payload);
    } catch (error) {
      if (verb === 'BIRTH') node.unreadableBirth(device);
      if (verb === 'DEATH' && device !== undefined) node.deviceDeath(device, { metrics: [] });
      node.missed();
      throw error;
    }
    if (verb === 'DATA') node.data(device, payload);
    else if (device === undefined) node.nodeBirth(payload);
    else if (verb === 'BIRTH') node.deviceBirth(device, payload);
    else node.deviceDeath(device, payload);
  }
}
