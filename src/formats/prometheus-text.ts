export type Labels = [name: string, value: string][];

export interface Sample {
  labels: Labels;
  value: number;
  /** In milliseconds. */
  time?: number;
}

const escaped = (text: string): string => text.replaceAll('\\', '\\\\').replaceAll('\n', '\\n');

export function numberText(value: number): string {
  return Math.abs(value) === Infinity ? `${value < 0 ? '-' : '+'}Inf` : String(value);
}

export const helpLine = (family: string, help: string): string => `# HELP ${family} ${escaped(help)}\n`;

export const typeLine = (family: string, type: string): string => `# TYPE ${family} ${type}\n`;

export function sampleLine(name: string, { labels, value, time }: Sample): string {
  const pairs = labels.map(([key, text]) => `${key}="${escaped(text).replaceAll('"', '\\"')}"`).join();
  return `${name}${pairs && `{${pairs}}`} ${numberText(value)}${time === undefined ? '' : ` ${Math.round(time)}`}\n`;
}

/** A counter if its name says so, or else a gauge. Nothing if it has no samples. */
export function familyText(name: string, samples: Sample[]): string {
  if (samples.length === 0) return '';
  const lines = samples.map((sample) => sampleLine(name, sample));
  return typeLine(name, name.endsWith('_total') ? 'counter' : 'gauge') + lines.join('');
}
