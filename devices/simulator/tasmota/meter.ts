const rounded = (value: number, places: number): number => Number(value.toFixed(places));

/** Measures a load of about 60 W, whose readings wander as real ones do. */
export class Meter {
  #samples = 0;
  #wattHours = 0;
  #readAt = Date.now();

  /** Only the periodic report has `Period`. */
  read(isOn: boolean, isPeriodic: boolean): Record<string, number | string> {
    const wave = Math.sin(++this.#samples);
    const volts = 230 + 3 * wave;
    const watts = isOn ? 60 + 5 * wave : 0;
    const factor = isOn ? 0.93 + 0.03 * wave : 0;
    const apparent = isOn ? watts / factor : 0;
    const period = (watts * (Date.now() - this.#readAt)) / 3_600_000;
    this.#readAt = Date.now();
    this.#wattHours += period;
    return {
      TotalStartTime: '2026-01-05T09:30:00',
      Total: rounded(41.2 + this.#wattHours / 1000, 3),
      Yesterday: 0.731,
      Today: rounded(this.#wattHours / 1000, 3),
      ...(isPeriodic && { Period: rounded(period, 0) }),
      Power: rounded(watts, 0),
      ApparentPower: rounded(apparent, 0),
      ReactivePower: rounded(Math.sqrt(apparent ** 2 - watts ** 2), 0),
      Factor: rounded(factor, 2),
      Voltage: rounded(volts, 0),
      Current: rounded(apparent / volts, 3),
    };
  }
}
