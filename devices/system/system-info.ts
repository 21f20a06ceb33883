import { readFileSync, statfsSync } from 'node:fs';
import os from 'node:os';
import type { wire } from '../../src/protocol/envelope.ts';

const GO_ARCHITECTURES: Record<string, string> = {
  x64: 'amd64',
  ia32: '386',
  ppc64: 'ppc64le',
  arm: 'armv7',
};

/** Empty for a file that this system lacks, or that only root may read. */
export function readSystemFile(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}

export function systemInfo(): wire.NodeSystemInfo.$Properties {
  const release = readSystemFile('/etc/os-release') || readSystemFile('/usr/lib/os-release');
  return {
    os: process.platform,
    osImage: /^PRETTY_NAME=["']?(.*?)["']?$/m.exec(release)?.[1] ?? os.type(),
    arch: GO_ARCHITECTURES[process.arch] ?? process.arch,
    kernelVersion: os.release(),
    bootId: bootId(),
    machineId: readSystemFile('/etc/machine-id'),
    systemUuid: readSystemFile('/sys/class/dmi/id/product_uuid'),
  };
}

let thisBoot: string | undefined;

export function bootId(): string {
  return (thisBoot ??= readSystemFile('/proc/sys/kernel/random/boot_id'));
}

/** Of the file system that holds `directory`. */
export function diskSpace(directory: string): { total: number; available: number } {
  try {
    const { bsize, blocks, bavail } = statfsSync(directory);
    return { total: blocks * bsize, available: bavail * bsize };
  } catch {
    return { total: 0, available: 0 };
  }
}

export function capacity(stateDirectory: string): {
  cpuCount: number;
  memoryBytes: number;
  storageBytes: number;
} {
  return {
    cpuCount: os.availableParallelism(),
    memoryBytes: os.totalmem(),
    storageBytes: diskSpace(stateDirectory).total,
  };
}
