import { readdirSync, readFileSync } from 'node:fs';

/** Whether each thread runs, and if not, where in the kernel it waits. Only Linux tells. */
export function threadStates(pid: number) {
  const tasks = `/proc/${pid}/task`;
  try {
    return readdirSync(tasks).map((task) => {
      const read = (name: string) => readFileSync(`${tasks}/${task}/${name}`, 'utf8');
      return `${task === String(pid) ? 'main' : task} ${/^State:\s*(.*)/m.exec(read('status'))?.[1]} ${read('wchan')}`;
    });
  } catch {
    return [];
  }
}
