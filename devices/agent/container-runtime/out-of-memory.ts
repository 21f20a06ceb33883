import { closeSync, constants, openSync, readSync } from 'node:fs';
import { readSystemFile } from '../../system/system-info.ts';

/** How many processes the kernel has killed for memory since it booted. */
export function memoryKills(): number {
  return Number(/^oom_kill (\d+)/m.exec(readSystemFile('/proc/vmstat'))?.[1] ?? 0);
}

/** Undefined if we may not read it. */
function kernelLogHas(test: (record: string) => boolean): boolean | undefined {
  let file: number | undefined;
  try {
    file = openSync('/dev/kmsg', constants.O_RDONLY | constants.O_NONBLOCK);
    const record = Buffer.alloc(8192);
    while (!test(record.toString('latin1', 0, readSync(file, record))));
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EAGAIN' ? false : undefined;
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

/**
 * Whether it was the kernel that killed the container. Podman may not say so, and has removed the cgroup.
 * The kernel's log names its victims, but leaves some out in a burst; then the count alone must do.
 */
export function wasKilledForMemory(containerId: string, killsBefore: number): boolean {
  const kills = memoryKills() - killsBefore;
  let named = 0;
  const isOurs = (record: string): boolean => {
    if (!record.includes('oom-kill:')) return false;
    named++;
    return record.includes(containerId);
  };
  return kills > 0 && (kernelLogHas(isOurs) !== false || named < kills);
}
