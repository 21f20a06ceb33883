/** Where this replica stands among the others. */
export type ReplicaState =
  /** It has no Lease yet. */
  | 'joining'
  | 'active'
  /** It is stopping: it does not lead, and hands its devices over. */
  | 'leaving'
  /** Its Lease has lapsed, as after a freeze. It must not write until it has seen what the others did. */
  | 'fenced'
  /** It is fenced, and knows that the others go on without it. It takes no device. */
  | 'cutOff';

export type ReplicaEvent = 'joined' | 'stopping' | 'leaseLapsed' | 'givenUpByOthers' | 'caughtUp';

const TRANSITIONS: Record<ReplicaState, Partial<Record<ReplicaEvent, ReplicaState>>> = {
  joining: { joined: 'active' },
  active: { stopping: 'leaving', leaseLapsed: 'fenced' },
  leaving: { leaseLapsed: 'fenced' },
  fenced: { givenUpByOthers: 'cutOff', caughtUp: 'active' },
  cutOff: { caughtUp: 'active' },
};

/** An event that the table does not list for the state changes nothing. */
export function nextReplicaState(state: ReplicaState, event: ReplicaEvent): ReplicaState {
  return TRANSITIONS[state][event] ?? state;
}

export function mayWrite(state: ReplicaState): boolean {
  return state === 'active' || state === 'leaving';
}
