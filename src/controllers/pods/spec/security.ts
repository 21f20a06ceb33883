import type { Container, Pod } from '../../../kube/objects.ts';

export function securityOf(pod: Pod, container: Container): NonNullable<Container['securityContext']> {
  return { ...pod.spec.securityContext, ...container.securityContext };
}

export function breaksNonRoot(pod: Pod, container: Container): boolean {
  const { runAsUser, runAsNonRoot } = securityOf(pod, container);
  return runAsNonRoot === true && runAsUser === 0;
}
