import { messageOf } from '../telemetry/logger.ts';
import type { KubeClient } from './client.ts';
import { ApiError, hasStatus, NOT_FOUND } from './errors.ts';

const MISSING_CRD =
  'a Motelet CRD is not installed; install the Helm chart, or without Helm run: motelet crds | kubectl apply -f -';

/** Says what to do about a failed request. */
export function explain(error: unknown, client: KubeClient): Error {
  const say = (message: string): Error => new Error(message, { cause: error });
  if (hasStatus(error, NOT_FOUND) && !error.message.includes('"')) return say(MISSING_CRD);
  if (hasStatus(error, NOT_FOUND) && error.message.startsWith('namespaces')) {
    return say(`${error.message}; create it with kubectl create namespace`);
  }
  if (hasStatus(error, 401))
    return say(`${client.server} does not accept these credentials; check --kubeconfig`);
  const { code, path } = error as NodeJS.ErrnoException;
  if (error instanceof ApiError || !code || path) return say(messageOf(error));
  return say(
    `cannot reach the API server at ${client.server} (${messageOf(error)}); check --kubeconfig and --context`,
  );
}
