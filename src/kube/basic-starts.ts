import type { ContainerStatus } from './objects.ts';

/** On a basic device the container id is the record of a start: `motelet://<stream id>.<step>`. */
const CONTAINER_ID = /^motelet:\/\/(\d+)\.(\d+)$/;

type Status = Pick<ContainerStatus, 'state' | 'lastState' | 'containerID'>;

export function startOf(status: Status | undefined): { sid: number; step: number } | undefined {
  const [, sid, step] = CONTAINER_ID.exec(status?.containerID ?? '') ?? [];
  return sid === undefined ? undefined : { sid: Number(sid), step: Number(step) };
}

/** Whether the start that it names has yet to end. While a restart is awaited, it names the last one. */
export function isUnderway(status: Status | undefined): boolean {
  const { state, lastState, containerID } = status ?? {};
  return Boolean(startOf(status) && !state?.terminated && containerID !== lastState?.terminated?.containerID);
}

/** It shows as waiting and may well run: some devices report only a job's end. */
export function isUnconfirmed(status: Status): boolean {
  return status.state?.waiting !== undefined && isUnderway(status);
}
