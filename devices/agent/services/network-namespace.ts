import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { dialLoopback } from '../access/port-forward.ts';

/** The helper is a whole Node.js, so it stays only while it is being used. */
const IDLE_MS = 5000;

/** Node cannot enter a namespace, but a socket stays in the one that it was made in, whoever holds it. */
const HELPER = `
const net = require('node:net');
process.on('message', ({ id, listen, host, port }) => {
  const made = listen ? net.createServer().listen({ host, port }) : new net.Socket({ allowHalfOpen: true }).pause().connect({ host, port });
  made.on('error', ({ message }) => process.send({ id, message }));
  made.on(listen ? 'listening' : 'connect', () => process.send({ id }, made, () => listen && made.close()));
});`;

/** A place to make sockets: the device's network, or a pod's. */
export interface Network {
  /** The same for as long as its sockets stay usable. */
  readonly id: string;
  /** A command with this prefix runs in it. */
  readonly enter: string[];
  listen(host: string, port: number): Promise<Server>;
  dialLoopback(port: number, signal: AbortSignal): Promise<Socket>;
}

export const DEVICE_NETWORK: Network = {
  id: 'device',
  enter: [],
  async listen(host, port) {
    const server = createServer().listen({ host, port });
    await once(server, 'listening');
    return server;
  },
  dialLoopback,
};

interface Answer {
  id: number;
  message?: string;
}

/** The network of a container. Entering it takes root and `nsenter`. */
export class NetworkNamespace implements Network {
  readonly id: string;
  readonly enter: string[];
  readonly #waiting = new Map<number, { resolve: (made: unknown) => void; reject: (error: Error) => void }>();
  #helper: ChildProcess | undefined;
  #idle: NodeJS.Timeout | undefined;
  #requests = 0;

  constructor(id: string, pid: number) {
    this.id = id;
    this.enter = ['nsenter', `--net=/proc/${pid}/ns/net`];
  }

  listen(host: string, port: number): Promise<Server> {
    return this.#ask({ listen: true, host, port });
  }

  async dialLoopback(port: number): Promise<Socket> {
    const dial = (host: string): Promise<Socket> => this.#ask({ host, port });
    const socket = await dial('127.0.0.1').catch((first: unknown) =>
      dial('::1').catch(() => Promise.reject(first)),
    );
    socket.allowHalfOpen = true;
    return socket.setNoDelay().on('error', () => {});
  }

  #ask<Made>(request: object): Promise<Made> {
    const id = this.#requests++;
    clearTimeout(this.#idle);
    return new Promise<unknown>((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject });
      (this.#helper ??= this.#startHelper()).send({ id, ...request }, () => {});
    }).finally(() => {
      this.#waiting.delete(id);
      if (this.#waiting.size === 0) this.#idle = setTimeout(() => this.#stopHelper(), IDLE_MS).unref();
    }) as Promise<Made>;
  }

  #startHelper(): ChildProcess {
    const [program, ...args] = [...this.enter, process.execPath, '-e', HELPER];
    const helper = spawn(program, args, {
      env: { PATH: DEFAULT_PATH },
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const fail = (): void => {
      if (this.#helper !== helper) return;
      this.#helper = undefined;
      const error = new Error("the agent cannot enter the pod's network: that takes root and nsenter");
      for (const { reject } of this.#waiting.values()) reject(error);
    };
    helper.on('error', fail).on('exit', fail);
    helper.on('message', ({ id, message }: Answer, made) => {
      const waiting = this.#waiting.get(id);
      if (made) waiting?.resolve(made);
      else waiting?.reject(new Error(message));
    });
    helper.unref();
    helper.channel?.unref();
    return helper;
  }

  #stopHelper(): void {
    this.#helper?.kill();
    this.#helper = undefined;
  }
}
