import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import type { EngineClient } from '../engine/client.ts';
import { findImage } from '../engine/images.ts';

export const PAUSE_PROGRAM = '/pause';
export const PAUSE_REPOSITORY = 'motelet.internal/pause';

interface Machine {
  /** The ELF header's e_machine and e_flags. */
  id: number;
  flags?: number;
  is32Bit?: boolean;
  code: Buffer;
}

const words = (...instructions: number[]): Buffer => Buffer.from(Uint32Array.from(instructions).buffer);

/**
 * Each calls rt_sigaction(SIGCHLD, SIG_IGN), so that the kernel reaps the orphans that it adopts as PID 1,
 * and then sleeps for ever. The action, a 1 and then zeros, lies right behind the code.
 */
const MACHINES: Record<string, Machine> = {
  x64: {
    id: 62,
    code: Buffer.from(
      [
        'b80d000000', // mov eax, rt_sigaction
        'bf11000000', // mov edi, SIGCHLD
        '488d3513000000', // lea rsi, action
        '31d2', // xor edx, edx
        '41ba08000000', // mov r10d, 8
        '0f05', // syscall
        'b822000000', // sleep: mov eax, pause
        '0f05', // syscall
        'ebf7', // jmp sleep
      ].join(''),
      'hex',
    ),
  },
  arm64: {
    id: 183,
    code: words(
      0xd2800220, // mov x0, SIGCHLD
      0x10000161, // adr x1, action
      0xd2800002, // mov x2, 0
      0xd2800103, // mov x3, 8
      0xd28010c8, // mov x8, rt_sigaction
      0xd4000001, // svc 0
      0xd2800000, // sleep: mov x0, 0
      0xd2800001, // mov x1, 0
      0xd2800003, // mov x3, 0
      0xd2800928, // mov x8, ppoll
      0xd4000001, // svc 0
      0x17fffffb, // b sleep
    ),
  },
  arm: {
    id: 40,
    flags: 0x5000000,
    is32Bit: true,
    code: words(
      0xe3a00011, // mov r0, SIGCHLD
      0xe28f1018, // adr r1, action
      0xe3a02000, // mov r2, 0
      0xe3a03008, // mov r3, 8
      0xe3a070ae, // mov r7, rt_sigaction
      0xef000000, // svc 0
      0xe3a0701d, // sleep: mov r7, pause
      0xef000000, // svc 0
      0xeafffffc, // b sleep
    ),
  },
  riscv64: {
    id: 243,
    code: words(
      0x01100513, // li a0, SIGCHLD
      0x00000597, // auipc a1, 0
      0x03058593, // addi a1, a1, action
      0x00000613, // li a2, 0
      0x00800693, // li a3, 8
      0x08600893, // li a7, rt_sigaction
      0x00000073, // ecall
      0x00000513, // sleep: li a0, 0
      0x00000593, // li a1, 0
      0x00000693, // li a3, 0
      0x04900893, // li a7, ppoll
      0x00000073, // ecall
      0xfedff06f, // j sleep
    ),
  },
};

/** A static executable of one segment. */
export function pauseProgram(architecture: string): Buffer {
  const machine = MACHINES[architecture];
  if (!machine) throw new Error(`a pod's containers cannot share a network on ${architecture}`);
  const { id, flags = 0, is32Bit, code } = machine;
  const field = (bytes: number, value: number): Buffer => words(value, 0).subarray(0, bytes);
  const [u16, u32, address] = [2, 4, is32Bit ? 4 : 8].map((bytes) => field.bind(null, bytes)) as [
    Field,
    Field,
    Field,
  ];
  const [base, headerBytes, segmentBytes] = is32Bit ? [0x10000, 52, 32] : [0x400000, 64, 56];
  const action = words(1, 0, 0, 0, 0, 0, 0, 0);
  const size = headerBytes + segmentBytes + code.length + action.length;
  const identity = Buffer.from(`7f454c46${is32Bit ? '01' : '02'}0101`.padEnd(32, '0'), 'hex');
  const header = [identity, u16(2), u16(id), u32(1), address(base + headerBytes + segmentBytes)];
  header.push(
    address(headerBytes),
    address(0),
    u32(flags),
    u16(headerBytes),
    u16(segmentBytes),
    u16(1),
    field(6, 0),
  );
  const load = u32(1);
  const readAndRun = u32(5);
  const alignment = address(0x10000);
  const extent = [0, base, base, size, size].map((value) => address(value));
  const segment = is32Bit ? [load, ...extent, readAndRun] : [load, readAndRun, ...extent];
  return Buffer.concat([...header, ...segment, alignment, code, action]);
}

type Field = (value: number) => Buffer;

/** A tar archive of the one program, which is shorter than a block. */
function archiveOf(program: Buffer): Buffer {
  const archive = Buffer.alloc(4 * 512);
  const octal = (offset: number, digits: number, value: number): unknown =>
    archive.write(value.toString(8).padStart(digits, '0'), offset);
  archive.write(PAUSE_PROGRAM.slice(1));
  octal(100, 7, 0o755);
  octal(124, 11, program.length);
  // The checksum counts its own field as spaces. A plain file's type follows it.
  archive.write('        0', 148);
  octal(
    148,
    7,
    archive.reduce((sum, byte) => sum + byte),
  );
  program.copy(archive, 512);
  return archive;
}

/**
 * The image of the container that holds a pod's namespaces. It is made here,
 * because a device may be offline, metered, or have no way to a public registry.
 */
export async function providePauseImage(client: EngineClient): Promise<string> {
  const program = pauseProgram(process.arch);
  const name = `${PAUSE_REPOSITORY}:${shortHash(program)}`;
  if (await findImage(client, name)) return name;
  const query = { fromSrc: '-', repo: name };
  await client.call({ method: 'POST', path: '/images/create', query, body: archiveOf(program) });
  return name;
}
