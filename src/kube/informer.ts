import type { Logger } from '../telemetry/logger.ts';
import type { KubeClient } from './client.ts';
import { Reflector, type ChangeListener, type ReflectorOptions } from './reflector.ts';
import type { KubeObject } from './objects.ts';

export interface InformerOptions<T> extends ReflectorOptions<T> {
  /** Watches only these, each by itself, for a user who may not list the rest. `path` is still that of them all. */
  namespaces?: string[];
}

function pathWithin(path: string, namespace: string): string {
  return path.replace(/\/[^/]+$/, `/namespaces/${namespace}$&`);
}

/** The cluster's objects of one kind, kept current by list and watch. Readers must not change them. */
export class Informer<T extends KubeObject> {
  /** Resolves once the first list is in. */
  readonly synced: Promise<unknown>;
  readonly #reflectors: Reflector<T>[];
  readonly #namespaces: string[] | undefined;

  constructor(client: KubeClient, log: Logger, { namespaces, ...options }: InformerOptions<T>) {
    const paths = namespaces?.map((namespace) => pathWithin(options.path, namespace)) ?? [options.path];
    this.#namespaces = namespaces;
    this.#reflectors = paths.map((path) => new Reflector(client, log, { ...options, path }));
    this.synced = Promise.all(this.#reflectors.map(({ synced }) => synced));
  }

  get(key: string): T | undefined {
    return this.#reflectorOf(this.#namespaces && key.slice(0, key.indexOf('/')))?.get(key);
  }

  *values(): IterableIterator<T> {
    for (const reflector of this.#reflectors) yield* reflector.values();
  }

  /** Calls the listener for each object there is, then for each change until `signal` aborts. It must not block or throw. */
  onChange(listener: ChangeListener<T>, signal?: AbortSignal): void {
    for (const reflector of this.#reflectors) reflector.onChange(listener, signal);
  }

  /** Takes in the answer to a write, so that the next reconcile does not act on what came before it. */
  remember(object: T): T {
    this.#reflectorOf(object.metadata.namespace)?.remember(object);
    return object;
  }

  /** Resolves once it has all that happened before this call, or has stopped. Calls that come together share the work. */
  async catchUp(): Promise<void> {
    await Promise.all(this.#reflectors.map((reflector) => reflector.catchUp()));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.#reflectors.map((reflector) => reflector.run(signal)));
  }

  #reflectorOf(namespace = ''): Reflector<T> | undefined {
    return this.#reflectors[this.#namespaces?.indexOf(namespace) ?? 0];
  }
}
