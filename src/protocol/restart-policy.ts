/** A container's own word on restarts. A Kubernetes container and a ContainerSpec both fit. */
export interface RestartTerms {
  restartPolicy?: string;
  restartPolicyRules?: { exitCodes?: { operator?: string; values?: number[] } }[];
}

/** Where the container stands in its pod. */
export interface RestartContext {
  podPolicy: string | undefined;
  /** An init container that is no sidecar. */
  isInit: boolean;
}

export interface Exit {
  exitCode: number;
  /** It was stopped because a probe or a hook failed, which is a failure whatever its code. */
  wasUnhealthy?: boolean;
}

export function restartPolicyOf({ restartPolicy }: RestartTerms, podPolicy: string | undefined): string {
  return restartPolicy || podPolicy || 'Always';
}

/**
 * A kubelet's decision about a container that has exited. Every rule is taken to have the action Restart:
 * a pod with any other is refused. A run whose outcome is unknown has no exit, and is never put to this.
 */
export function shouldRestart(
  container: RestartTerms,
  { podPolicy, isInit }: RestartContext,
  { exitCode, wasUnhealthy = false }: Exit,
): boolean {
  const hasFailed = exitCode !== 0 || wasUnhealthy;
  if (isInit && !hasFailed) return false;
  const matchesRule = container.restartPolicyRules?.some(
    ({ exitCodes }) =>
      exitCodes && (exitCodes.values ?? []).includes(exitCode) === (exitCodes.operator === 'In'),
  );
  const policy = restartPolicyOf(container, podPolicy);
  return matchesRule || policy === 'Always' || (policy === 'OnFailure' && hasFailed);
}
