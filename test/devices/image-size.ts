import { output } from './c-build.ts';

interface Routine {
  frame: number;
  calls: Set<string>;
  hasIndirectCall: boolean;
}

/** How many bytes an instruction takes from the stack. It throws rather than miss one that it cannot tell. */
function stackTaken(operation: string, operands: string) {
  if (operation.startsWith('push') || (operation.startsWith('stmdb') && operands.startsWith('sp!')))
    return 4 * operands.replace('sp!,', '').split(',').length;
  if (
    operation.startsWith('vpush') ||
    (/^(add|sub|mov)/.test(operation) && /^sp, (sp, )?[^#s]/.test(operands))
  )
    throw new Error(`cannot tell the stack of "${operation} ${operands}"`);
  const subtracted = operation.startsWith('sub') ? /^sp, (?:sp, )?#(\d+)/.exec(operands) : null;
  return Number((subtracted ?? /\[sp, #-(\d+)\]!/.exec(operands))?.[1] ?? 0);
}

/** By address, since static functions may share a name. */
function routinesOf(disassembly: string) {
  const routines = new Map<string, Routine>();
  for (const block of disassembly.split('\n\n')) {
    const start = /^0*([0-9a-f]+) <.+>:/.exec(block)?.[1];
    if (!start) continue;
    const routine: Routine = { frame: 0, calls: new Set(), hasIndirectCall: false };
    for (const line of block.split('\n')) {
      const [, operation = '', operands = ''] = line.split('\t');
      routine.frame += stackTaken(operation, operands);
      routine.hasIndirectCall ||= /^bl?x/.test(operation) && operands !== 'lr';
      const [, address, offset = '0'] = /^([0-9a-f]+) <[^+]+(?:\+0x([0-9a-f]+))?>$/.exec(operands) ?? [];
      const callee = address && (parseInt(address, 16) - parseInt(offset, 16)).toString(16);
      if (callee && callee !== start) routine.calls.add(callee);
    }
    routines.set(start, routine);
  }
  return routines;
}

/** The deepest chain of calls from `main`. A call through a pointer may be to any routine that has no direct caller. */
function worstStack(disassembly: string) {
  const routines = routinesOf(disassembly);
  const main = /^0*([0-9a-f]+) <main>:/m.exec(disassembly)![1]!;
  const called = new Set([main, ...[...routines.values()].flatMap(({ calls }) => [...calls])]);
  // That leaves out a callback which another one calls, and that other one is deeper.
  const callbacks = [...routines.keys()].filter((address) => !called.has(address));
  // Callbacks nest twice at most: a step, and `publish` beneath it.
  function depth(address: string, path: string[], nesting: number): number {
    if (path.includes(address)) return 0;
    const { frame, calls, hasIndirectCall } = routines.get(address)!;
    const direct = [...calls].map((callee) => depth(callee, [...path, address], nesting));
    const indirect =
      hasIndirectCall && nesting < 2 ? callbacks.map((each) => depth(each, [], nesting + 1)) : [];
    return frame + Math.max(0, ...direct, ...indirect);
  }
  return depth(main, [], 0);
}

export async function imageSize(image: string) {
  const sizes = (await output('arm-none-eabi-size', [image])).split('\n')[1]!;
  const [text, data, bss] = sizes.trim().split(/\s+/).map(Number) as [number, number, number];
  const disassembly = await output('arm-none-eabi-objdump', ['-d', '--no-show-raw-insn', image]);
  return { flash: text + data, statics: data + bss, stack: worstStack(disassembly), disassembly };
}
