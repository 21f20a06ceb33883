import { EngineError, unlessFound, type EngineClient } from './client.ts';

/** Which agent made it. Nothing without our value is ever changed or removed. */
export const OWNER_LABEL = 'dev.motelet.agent';
export const POD_LABEL = 'dev.motelet.pod';

export interface ContainerState {
  Status: string;
  Running: boolean;
  Pid: number;
  ExitCode: number;
  OOMKilled: boolean;
  StartedAt: string;
  FinishedAt: string;
}

export interface ListedContainer {
  Names: string[];
  Id: string;
  Labels: Record<string, string> | null;
}

interface Stats {
  cpu_stats?: { cpu_usage?: { total_usage?: number } };
  memory_stats?: { usage?: number; stats?: Record<string, number> };
}

/** One agent's containers in the engine. */
export class Containers {
  readonly client: EngineClient;
  readonly owner: string;

  constructor(client: EngineClient, owner: string) {
    this.client = client;
    this.owner = owner;
  }

  /** `role` is unique in its pod. */
  nameOf(podUid: string, role: string): string {
    return `motelet-${this.owner}_${podUid}_${role}`;
  }

  /** Resolves to its id. One of that name, from a start that broke off, is replaced. */
  async create(
    podUid: string,
    role: string,
    config: { Labels?: object },
    warn?: (warning: string) => void,
  ): Promise<string> {
    const name = this.nameOf(podUid, role);
    await this.remove(name);
    const body = { ...config, Labels: { ...config.Labels, [OWNER_LABEL]: this.owner, [POD_LABEL]: podUid } };
    const request = { method: 'POST', path: '/containers/create', query: { name }, body } as const;
    const { Id, Warnings } = await this.client.call<{ Id: string; Warnings?: string[] | null }>(request);
    for (const warning of Warnings ?? []) warn?.(warning);
    return Id;
  }

  start(id: string): Promise<void> {
    return this.client.call({ method: 'POST', path: `/containers/${id}/start` });
  }

  /** Undefined if it is gone. */
  async stateOf(id: string): Promise<ContainerState | undefined> {
    const path = `/containers/${id}/json`;
    return (await this.client.call<{ State: ContainerState }>({ path }).catch(unlessFound))?.State;
  }

  /** Resolves also if it is not running. */
  async signal(id: string, signal: string): Promise<void> {
    try {
      await this.client.call({ method: 'POST', path: `/containers/${id}/kill`, query: { signal } });
    } catch (error) {
      if (!(error instanceof EngineError)) throw error;
    }
  }

  async remove(id: string): Promise<void> {
    // Told to remove one that runs, Podman would first wait ten seconds for it.
    await this.signal(id, 'SIGKILL');
    const query = { force: 'true', v: 'true' };
    await this.client.call({ method: 'DELETE', path: `/containers/${id}`, query }).catch(unlessFound);
  }

  /** Ours: all, or those of one pod. */
  async list(podUid?: string): Promise<ListedContainer[]> {
    const label = [`${OWNER_LABEL}=${this.owner}`, ...(podUid ? [`${POD_LABEL}=${podUid}`] : [])];
    const query = { all: 'true', filters: JSON.stringify({ label }) };
    const listed = await this.client.call<ListedContainer[]>({ path: '/containers/json', query });
    return listed.filter(({ Labels }) => Labels?.[OWNER_LABEL] === this.owner);
  }

  async usageOf(id: string): Promise<{ cpuMs: number; memoryKib: number }> {
    const query = { stream: 'false', 'one-shot': 'true' };
    const signal = AbortSignal.timeout(5000);
    const stats = await this.client.call<Stats>({ path: `/containers/${id}/stats`, query, signal });
    const { usage = 0, stats: memory = {} } = stats.memory_stats ?? {};
    const workingSet = usage - (memory.total_inactive_file ?? memory.inactive_file ?? 0);
    return {
      cpuMs: Math.round((stats.cpu_stats?.cpu_usage?.total_usage ?? 0) / 1e6),
      memoryKib: Math.max(0, Math.round(workingSet / 1024)),
    };
  }
}
