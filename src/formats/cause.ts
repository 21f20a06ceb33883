/** Why something ended, waits or was refused. `reason` is one word; `message` is for an operator. */
export interface Cause {
  reason: string;
  message: string;
}
