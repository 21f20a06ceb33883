import { execFileSync } from 'node:child_process';
import { chromium, type Locator, type Page } from 'playwright-core';
import { requirePrograms } from './programs.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

/** A page in the Chromium on PATH, headless. Playwright's own flags keep it off the network. */
export async function openBrowser({ defer }: Context): Promise<Page> {
  requirePrograms('chromium');
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  defer(() => browser.close());
  return browser.newPage({ viewport: { width: 1280, height: 760 } });
}

/** Fills with the page's exceptions and its breaches of the content policy, such as an outside asset. */
export function complaintsOf(page: Page): string[] {
  const complaints: string[] = [];
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('console', (line) => /Content Security|Trusted/.test(line.text()) && complaints.push(line.text()));
  return complaints;
}

/** Waits until the visible text matches, with each run of white space as one space. */
export function reads(part: Locator, wanted: RegExp) {
  return until(String(wanted), async () => {
    const text = (await part.allInnerTexts()).join(' ').replace(/\s+/g, ' ').trim();
    if (!wanted.test(text)) throw new Error(`it reads: ${text}`);
    return true;
  });
}
