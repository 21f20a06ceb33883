/** One MQTT connection, as the firmware sees it. */
export interface Socket {
  publish(topic: string, payload: string, retain: boolean): void;
  subscribe(filter: string): void;
  /** Without a DISCONNECT, so the broker sends the will. No event follows. */
  drop(): void;
}

export interface Dialling {
  clientId: string;
  /** Retained, at QoS 1. */
  will: { topic: string; payload: string };
  opened(): void;
  received(topic: string, payload: string): void;
  /** Also when it never opened. */
  closed(): void;
}

/** Calls nothing of `dialling` before it has returned. */
export type Dial = (dialling: Dialling) => Socket;
