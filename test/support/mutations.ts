const EDGE_BYTES = [0, 1, 2, 0x0a, 0x0d, 0x20, 0x7f, 0x80, 0xfe, 0xff];
const HUGE_VARINTS = ['ffffff7f', 'ffffffff0f', 'ffffffffffffffffff01'].map((hex) => Buffer.from(hex, 'hex'));

/** Damages valid inputs, in the same way on every run with this seed. */
export function mutations(seed: number) {
  let state = seed;
  function below(limit: number) {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  }
  const pick = <T>(choices: readonly T[]) => choices[below(choices.length)]!;
  const noise = (length: number) => Buffer.from(Array.from({ length }, () => below(256)));
  /** Each gives what becomes of the bytes from some point on. */
  const edits: ((rest: Buffer) => Buffer[])[] = [
    (rest) => [Buffer.of((rest[0] ?? 0) ^ (1 << below(8))), rest.subarray(1)],
    (rest) => [Buffer.of(pick(EDGE_BYTES)), rest.subarray(1)],
    (rest) => [pick(HUGE_VARINTS), rest.subarray(1)],
    (rest) => [noise(1 + below(8)), rest],
    (rest) => [rest.subarray(1 + below(8))],
    (rest) => [rest.subarray(0, 1 + below(32)), rest],
    () => [],
  ];

  /** Never the input itself, though it may by chance be another valid one. */
  function mutate(valid: Uint8Array): Buffer {
    if (below(20) === 0) return noise(1 + below(64));
    let bytes = Buffer.from(valid);
    for (let left = 1 + below(3); left > 0 || bytes.equals(valid); left--) {
      const at = below(bytes.length);
      bytes = Buffer.concat([bytes.subarray(0, at), ...pick(edits)(bytes.subarray(at))]);
    }
    return bytes;
  }
  return { below, pick, mutate };
}
