// A stock session with no broker and no cluster, and a dialect that is as small as one can be.
import type { SpaceListener, TopicSpace } from '../../../src/broker/topic-space.ts';
import { DescriptionStore } from '../../../src/dialects/stock/description-store.ts';
import type { SpaceOptions } from '../../../src/dialects/stock/served-space.ts';
import { StockSession } from '../../../src/dialects/stock/session.ts';
import { ApiError } from '../../../src/kube/errors.ts';
import type { JobEnd } from '../../../src/session/jobs.ts';
import type { PeripheralNews } from '../../../src/session/peripherals.ts';
import type { Checkpoint, Job, StockDialect } from '../../../src/stock/interpreter.ts';

export const OWNER = { namespace: 'default', name: 'lamp', uid: 'uid-1' };

/** "is/<thing>" describes a thing with a level, "level/<thing>" reports that, and "boot" counts its boots. */
const lamps: StockDialect = {
  name: 'tasmota',
  filters: [],
  recognises: ({ topic }) => topic.startsWith('is/'),
  create(context) {
    let boot = '';
    const describe = (thing: string, model: string) =>
      context.describe(thing, {
        model,
        properties: [{ id: 'Level', type: 'number', isWritable: true, max: 9 }],
      });
    const proof = async ({ before }: Checkpoint, job: Job) => {
      await context.until('a new boot', () => boot !== '' && boot !== before, job.signal);
      job.print(`boot ${boot}`);
    };
    for (const [thing, model] of context.memo.entries()) describe(thing, model);
    return {
      receive({ topic, payload }) {
        const [kind, thing = ''] = topic.split('/');
        if (kind === 'is') describe(thing, String(payload));
        if (kind === 'is') context.memo.set(thing, String(payload));
        if (kind === 'level') context.report(thing, 'Level', String(payload));
        if (kind === 'here') context.setAvailable(thing, String(payload) === 'yes');
        if (kind === 'boot') boot = String(payload);
        return ['is', 'level', 'here', 'boot'].includes(kind!);
      },
      write: (thing, _, value, signal) => context.send(`set/${thing}`, String(value), signal),
      async restart(_, job) {
        const checkpoint = { before: boot };
        await job.checkpoint(checkpoint);
        await context.send('restart', '', job.signal);
        await proof(checkpoint, job);
      },
      resume: (_, checkpoint, job) => proof(checkpoint, job),
    };
  },
};

/** An API server that holds one object. */
export function oneObjectApi() {
  const api = {
    object: undefined as any,
    writes: 0,
    isDown: false,
    async get(): Promise<any> {
      if (api.isDown) throw new Error('the API server is away');
      if (!api.object) throw new ApiError(404, 'not found');
      return api.object;
    },
    create: (path: string, body: object) => api.replace(path, body),
    async replace(_: string, body: any): Promise<any> {
      if (body.metadata.resourceVersion !== api.object?.metadata.resourceVersion)
        throw new ApiError(409, 'conflict');
      return (api.object = {
        ...body,
        metadata: { ...body.metadata, resourceVersion: String(++api.writes) },
      });
    },
  };
  return api;
}

/** Each has a store of its own unless it is given one, as if on another replica. */
export function openSession(
  api: ReturnType<typeof oneObjectApi>,
  store = new DescriptionStore(api),
  options: Partial<SpaceOptions> = {},
) {
  let listener!: SpaceListener;
  const sent: string[] = [];
  const news: PeripheralNews[] = [];
  const device = { listens: true };
  const space = {
    identity: { device: 'default/lamp' },
    traffic: { received: 0, sent: 0 },
    listen: (given) => (listener = given),
    pause: () => () => {},
    close: (cause) => listener.closed(cause),
    hasSubscriber: () => device.listens,
    publish: (topic, payload) => void sent.push(`${topic} ${String(payload)}`.trim()),
    retained: () => undefined,
  } as Partial<TopicSpace> as TopicSpace;
  const faults: any = { report() {} };
  const session = new StockSession({
    space,
    owner: OWNER,
    store,
    faults,
    dialects: [lamps],
    isNamed: false,
    ...options,
  });
  return {
    session,
    store,
    listener,
    device,
    sent,
    news,
    publish: (topic: string, text: string) => listener.message({ topic, payload: Buffer.from(text) }),
    async start() {
      await session.start();
      session.peripherals!.news$.subscribe((each) => news.push(each));
      await session.peripherals!.list((each) => news.push(each));
    },
    ensure(thing: string, desired?: string) {
      const connector = { method: 'tasmota', target: thing };
      const spec: any = {
        name: thing,
        connector,
        properties: [{ name: 'level', desired }],
        reportMs: 10_000,
      };
      return session.peripherals!.ensure(spec, (report) => news.push({ reports: [report], discovered: [] }));
    },
    /** Starts the job if it is given a command, and follows it until it ends or its session does. */
    job(sid: number, command?: string) {
      let output = '';
      return new Promise<{ output: string; end?: JobEnd }>((resolve) => {
        const follower = {
          message(message: any) {
            output += String(message.output);
            if (message.isLast) resolve({ output, end: message.end() });
          },
          skipped() {},
          failed: () => resolve({ output }),
        };
        session.jobs!.follow(sid, follower, { nextSeq: 0, peeked: [], input: undefined });
        if (command) session.jobs!.start(sid, { command: command.split(' ') } as any);
      });
    },
  };
}
