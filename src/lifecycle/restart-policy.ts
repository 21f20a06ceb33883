import { INTERRUPTED } from '../protocol/vocabulary.ts';
import type { ContainerSpec, Exit, PodSpec, RestartTerms } from './model.ts';

type Pod = Pick<PodSpec, 'restartPolicy'>;
type Container = Omit<ContainerSpec, 'name'>;

export function restartPolicyOf({ restartPolicy }: RestartTerms, podPolicy: string | undefined): string {
  return restartPolicy || podPolicy || 'Always';
}

function policyIn(pod: Pod, container: Container): string {
  return restartPolicyOf(container, container.role === 'sidecar' ? 'Always' : pod.restartPolicy);
}

/** It may be started again whatever became of its last run. Any other container is a job. */
export function isService(pod: Pod, container: Container): boolean {
  return policyIn(pod, container) === 'Always';
}

/**
 * A kubelet's decision about a container that has exited, except that a run whose outcome is unknown is never
 * repeated. Every rule is taken to have the action Restart: a pod with any other is refused.
 */
export function shouldRestart(
  pod: Pod,
  container: Container,
  { exitCode, reason, wasUnhealthy = false }: Exit,
): boolean {
  const hasFailed = exitCode !== 0 || wasUnhealthy;
  if (reason === INTERRUPTED || (container.role === 'init' && !hasFailed)) return false;
  const matchesRule = container.restartPolicyRules?.some(
    ({ exitCodes }) =>
      exitCodes && (exitCodes.values ?? []).includes(exitCode) === (exitCodes.operator === 'In'),
  );
  const policy = policyIn(pod, container);
  return matchesRule || policy === 'Always' || (policy === 'OnFailure' && hasFailed);
}
