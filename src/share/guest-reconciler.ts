import { conditionOf } from '../kube/conditions.ts';
import { BAD_REQUEST, CONFLICT, FORBIDDEN, hasStatus, ignoring, INVALID, NOT_FOUND } from '../kube/errors.ts';
import type { Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { isOver, PASSING_REFUSAL } from '../kube/pod-facts.ts';
import { TokenBucket } from '../protocol/token-bucket.ts';
import type { wire } from '../protocol/envelope.ts';
import { INTERRUPTED } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import { GUEST_LABEL } from '../resources/names.ts';
import { forbiddenToStart, misfitOf } from './guest-admission.ts';
import { guestPodOf } from './guest-pod.ts';
import type { Guest, GuestRecord } from './guest.ts';
import type { LenderContext } from './lender-context.ts';
import type { Cause } from '../formats/cause.ts';

const RETRY_MS = 500;
/** A guest that has just ended frees its room and its quota a moment later. */
const ADMISSION_TIMEOUT_MS = 2000;
const SCHEDULING_MS = 10_000;
/** A ReplicaSet replaces a failed pod at once, and would fill the borrower's cluster with them. */
const SERVICE_REFUSALS = { burst: 3, perSecond: 1 / 60 };
const VANISHED: Cause = {
  reason: INTERRUPTED,
  message: "its pod has gone from the lender's cluster, so its outcome is unknown; it was not started again",
};

const EVICTED: Cause = { reason: INTERRUPTED, message: 'the lender evicted it, or its device was lost' };

export interface ReconcilerContext {
  lender: LenderContext;
  architecture: string;
  platform: () => Platform | undefined;
  /** Returns once the record is on the medium. */
  save: (guest: Guest, record: GuestRecord) => void;
}

function configProblemOf({ containers, volumes }: wire.PodSpec): string | undefined {
  return [...containers.map(({ configError }) => configError), ...volumes.map(({ problem }) => problem)].find(
    Boolean,
  );
}

/** Closes the gap between a guest's record and the lender's cluster. */
export class GuestReconciler {
  readonly #context: ReconcilerContext;
  readonly #serviceRefusals = new TokenBucket(SERVICE_REFUSALS);

  constructor(context: ReconcilerContext) {
    this.#context = context;
  }

  /** Resolves to the time until its next step, if it needs one that no change will bring. */
  async step(guest: Guest): Promise<number | void> {
    const { lender } = this.#context;
    const pod = lender.guestPods.get(`${lender.terms.guestNamespace}/${guest.name}`);
    guest.pod = pod ?? guest.pod;
    if (pod) this.#noteExistence(guest);
    const { record } = guest;
    if (record.outcome) return this.#removeSecrets(guest);
    const isEvicted = guest.pod?.metadata.deletionTimestamp && record.stopGraceSeconds === undefined;
    if (isEvicted && !record.failure) this.#context.save(guest, { ...record, failure: EVICTED });
    // A service can be replaced at once, also while its device cannot confirm that it has stopped.
    if (isEvicted && guest.isService) return this.#finish(guest);
    if (pod) return isOver(pod) ? this.#finish(guest) : this.#follow(guest, pod);
    return this.#withoutPod(guest);
  }

  /** Removes all that it has in the lender's cluster. */
  async remove(guest: Guest): Promise<void> {
    const { client, terms } = this.#context.lender;
    await ignoring(
      [NOT_FOUND],
      client.delete(pathOf('pods', { namespace: terms.guestNamespace, name: guest.name })),
    );
    await this.#removeSecrets(guest);
  }

  /** An attempt whose answer was lost may have made it, though a later one was refused. */
  #noteExistence(guest: Guest): void {
    guest.isFresh = false;
    if (!guest.record.mayExist) this.#context.save(guest, { ...guest.record, mayExist: true });
  }

  async #withoutPod(guest: Guest): Promise<number | void> {
    if (!guest.isFresh) return this.#finish(guest, VANISHED);
    if (guest.record.stopGraceSeconds !== undefined) return this.#finish(guest);
    return guest.record.permitted ? this.#create(guest) : undefined;
  }

  async #finish(guest: Guest, why?: Cause): Promise<void> {
    this.#context.save(guest, guest.ended(why));
    await this.#removeSecrets(guest);
  }

  async #follow(guest: Guest, pod: Pod): Promise<number | void> {
    const { client } = this.#context.lender;
    const { stopGraceSeconds, specHash, applied } = guest.record;
    const path = pathOf('pods', pod.metadata);
    if (stopGraceSeconds !== undefined) {
      // With none it would go before it has stopped.
      const gracePeriodSeconds = Math.max(1, stopGraceSeconds);
      if (gracePeriodSeconds < (pod.metadata.deletionGracePeriodSeconds ?? Infinity))
        await ignoring([NOT_FOUND], client.delete(path, { gracePeriodSeconds }));
      return;
    }
    if (applied !== specHash && !configProblemOf(guest.spec)) await this.#update(guest, path);
    const scheduling = conditionOf(pod.status.conditions, 'PodScheduled');
    if (scheduling?.reason !== 'Unschedulable') return;
    const leftMs = Date.parse(scheduling.lastTransitionTime ?? '') + SCHEDULING_MS - Date.now();
    if (leftMs > 0) return leftMs;
    await client.delete(path, { preconditions: { resourceVersion: pod.metadata.resourceVersion } });
    await this.#finish(guest, {
      reason: 'NoDeviceFits',
      message: "the lender's scheduler found no device for it",
    });
  }

  /** Files and variables follow through the Secrets. Of the pod itself, Kubernetes lets only these change. */
  async #update(guest: Guest, path: string): Promise<void> {
    const { lender, architecture, save } = this.#context;
    const { specHash: applied } = guest.record;
    const { pod, secrets } = guestPodOf(guest.spec, architecture, lender.terms);
    const images = (containers: Pod['spec']['containers'] = []): object[] | undefined =>
      containers.length > 0 ? containers.map(({ name, image }) => ({ name, image })) : undefined;
    const { containers, initContainers, activeDeadlineSeconds } = pod.spec;
    const spec = {
      containers: images(containers),
      initContainers: images(initContainers),
      activeDeadlineSeconds,
    };
    try {
      await this.#putSecrets(guest, secrets);
      await lender.client.patch(path, 'strategic', { spec });
    } catch (error) {
      if (!hasStatus(error, BAD_REQUEST, INVALID)) throw error;
      lender.log.warn({ pod: guest.name, error: error.message }, 'a guest was not updated');
    }
    save(guest, { ...guest.record, applied });
  }

  async #create(guest: Guest): Promise<number | void> {
    const { lender, architecture, platform, save } = this.#context;
    const { spec } = guest;
    const { specHash: applied } = guest.record;
    const problem = configProblemOf(spec);
    if (problem) return void this.#wait(guest, { reason: 'CreateContainerConfigError', message: problem });
    const forbidden = forbiddenToStart(spec, lender.terms.allow);
    if (forbidden) return this.#finish(guest, { reason: 'NotAllowed', message: forbidden });
    const { pod, secrets } = guestPodOf(spec, architecture, lender.terms);
    const misfit = misfitOf(pod, platform(), lender);
    if (misfit) return this.#refuse(guest, misfit);
    const { namespace } = pod.metadata;
    try {
      // A refusal then costs no write.
      await lender.client.create(`${pathOf('pods', { namespace })}?dryRun=All`, pod);
      save(guest, { ...guest.record, applied });
      await this.#putSecrets(guest, secrets);
      save(guest, { ...guest.record, mayExist: true });
      guest.pod = lender.guestPods.remember(await lender.client.create(pathOf('pods', { namespace }), pod));
      guest.waiting = undefined;
      guest.isFresh = false;
    } catch (error) {
      return this.#onRefusal(guest, error);
    }
  }

  async #onRefusal(guest: Guest, error: unknown): Promise<number | void> {
    // An attempt whose answer was lost has made it, and the watch will bring it.
    if (hasStatus(error, CONFLICT)) return RETRY_MS;
    if (!hasStatus(error, BAD_REQUEST, FORBIDDEN, NOT_FOUND, INVALID)) throw error;
    this.#context.save(guest, { ...guest.record, mayExist: false });
    const message = error.message.replace(/^pods? "[^"]*" is /i, "in the lender's cluster it is ");
    if (message.includes('exceeded quota')) return this.#refuse(guest, { reason: 'QuotaExceeded', message });
    if (error.status !== NOT_FOUND && !PASSING_REFUSAL.test(message) && !message.includes('being terminated'))
      return this.#refuse(guest, { reason: 'RefusedByLender', message });
    this.#wait(guest, { reason: 'LenderNotReady', message });
    return RETRY_MS;
  }

  #wait(guest: Guest, why: Cause): number {
    const since = guest.waiting?.reason === why.reason ? guest.waiting.since : performance.now();
    guest.waiting = { ...why, since };
    return performance.now() - since;
  }

  async #refuse(guest: Guest, why: Cause): Promise<number | void> {
    if (this.#wait(guest, why) < ADMISSION_TIMEOUT_MS) return RETRY_MS;
    return guest.isService && !this.#serviceRefusals.allows() ? SCHEDULING_MS : this.#finish(guest, why);
  }

  async #putSecrets(guest: Guest, secrets: ReturnType<typeof guestPodOf>['secrets']): Promise<void> {
    const { client, terms } = this.#context.lender;
    const namespace = terms.guestNamespace;
    for (const [name, body] of secrets) {
      const secret = { metadata: { name, labels: { [GUEST_LABEL]: guest.name } }, ...body };
      if (!(await ignoring([CONFLICT], client.create(pathOf('secrets', { namespace }), secret))))
        await client.replace(pathOf('secrets', { namespace, name }), secret);
    }
  }

  async #removeSecrets(guest: Guest): Promise<void> {
    const { lender, save } = this.#context;
    if (!guest.record.applied) return;
    const path = pathOf('secrets', { namespace: lender.terms.guestNamespace });
    await lender.client.delete(`${path}?labelSelector=${encodeURIComponent(`${GUEST_LABEL}=${guest.name}`)}`);
    save(guest, { ...guest.record, applied: undefined });
  }
}
