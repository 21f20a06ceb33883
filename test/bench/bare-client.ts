/** As many as the gateway has in flight. */
const IN_FLIGHT = 28;

export async function inParallel(count: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, worker));
}
