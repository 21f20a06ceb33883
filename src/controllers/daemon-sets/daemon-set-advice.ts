import { namespaceTaint } from '../../kube/node-marks.ts';
import { keyOf, type KubeObject, type PodSpec } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { selects, tolerates } from '../../kube/selectors.ts';
import { Informer } from '../../kube/informer.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { NAMESPACE_KEY, runtimeClassName } from '../../resources/names.ts';
import type { Fleet } from '../../fleet/fleet.ts';

const PREFIX = runtimeClassName('');
/** An API server keeps an Event for an hour. */
const REPEAT_MS = 30 * 60_000;

interface DaemonSet extends KubeObject {
  spec?: { template: { spec: PodSpec } };
}

/** The namespace whose devices it asks for. */
function namespaceSought({ spec }: DaemonSet): string | undefined {
  const name = spec?.template.spec.runtimeClassName;
  return name?.startsWith(PREFIX) ? name.slice(PREFIX.length) : undefined;
}

/**
 * Tells a DaemonSet that names our RuntimeClass what its template lacks. Its controller chooses Nodes before
 * admission adds the class's toleration and selector. Adding them ourselves would fight with whoever applies it.
 */
export class DaemonSetAdvice {
  readonly #fleet: Fleet;
  readonly #daemonSets: Informer<DaemonSet>;
  readonly #queue: WorkQueue;

  constructor(fleet: Fleet, namespaces: string[] | undefined) {
    const { client, log, term } = fleet;
    this.#fleet = fleet;
    this.#daemonSets = new Informer<DaemonSet>(client, log, {
      path: pathOf('daemonsets'),
      namespaces,
      trim: (each) => (namespaceSought(each) ? each : { metadata: each.metadata }),
    });
    this.#queue = new WorkQueue({
      name: 'daemon-sets',
      concurrency: 1,
      log,
      reconcile: async (key) => this.#advise(key),
    });
    this.#daemonSets.onChange((current, previous) => {
      if (current?.spec && current.metadata.generation !== previous?.metadata.generation)
        this.#queue.add(keyOf(current));
    }, term);
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#daemonSets.run(signal), this.#queue.run(signal)]);
  }

  #advise(key: string): void {
    const daemonSet = this.#daemonSets.get(key);
    const sought = daemonSet && namespaceSought(daemonSet);
    if (!daemonSet?.spec || !sought) return;
    this.#queue.addAfter(key, REPEAT_MS);
    const pod = daemonSet.spec.template.spec;
    const isTolerant = tolerates(pod, namespaceTaint(sought));
    if (isTolerant && !this.#strays(pod, sought)) return;
    const selector = `nodeSelector: {${NAMESPACE_KEY}: "${sought}"}`;
    const toleration = `tolerations: [{key: ${NAMESPACE_KEY}, value: "${sought}", effect: NoSchedule}]`;
    const advice = isTolerant
      ? { reason: 'MissingNodeSelector', result: 'its pods for other Nodes stay Pending', fix: selector }
      : { reason: 'MissingToleration', result: 'no device gets a pod', fix: `${toleration} and ${selector}` };
    const { name, namespace, uid } = daemonSet.metadata;
    this.#fleet.events.record(
      { apiVersion: 'apps/v1', kind: 'DaemonSet', name, namespace, uid },
      {
        type: 'Warning',
        reason: advice.reason,
        message: `Kubernetes places a DaemonSet without its RuntimeClass, so ${advice.result}. Add to its pod template: ${advice.fix}`,
      },
    );
  }

  /** Whether it selects a Node that the RuntimeClass rules out. */
  #strays(pod: PodSpec, sought: string): boolean {
    return [...this.#fleet.nodes.values()].some(({ metadata: { name, labels = {} } }) => {
      const owner = labels[NAMESPACE_KEY];
      return (
        owner !== sought &&
        (!owner || tolerates(pod, namespaceTaint(owner))) &&
        selects(pod, { name, labels })
      );
    });
  }
}
