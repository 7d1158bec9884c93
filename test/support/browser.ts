import { mkdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { AxeResults } from 'axe-core';
import { type Browser, type BrowserContextOptions, chromium, type Page, type ViewportSize } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import type { Result } from '#protocol/methods';
import type { TestHost } from './test-host.ts';

export const VIEWPORTS = { desktop: { width: 1440, height: 900 }, phone: { width: 390, height: 844 } };
/** Like the limit of `expect.poll`, this only ends a test that has already failed. */
const TIMEOUT_MS = 60_000;
const AXE_SOURCE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

let launching: Promise<Browser> | undefined;
afterAll(async () => (await launching)?.close());

/**
 * Opens a page with its own storage, in the test file's one Chromium. The test fails on an uncaught error or a CSP
 * violation.
 */
export async function openPage(options: BrowserContextOptions = {}): Promise<Page> {
  launching ??= chromium.launch({ executablePath: '/usr/bin/chromium', args: ['--disable-gpu'] });
  const context = await (
    await launching
  ).newContext({ viewport: VIEWPORTS.desktop, reducedMotion: 'reduce', ...options });
  context.setDefaultTimeout(TIMEOUT_MS);
  const errors: string[] = [];
  context.on('weberror', (error) => errors.push(String(error.error().stack)));
  context.on('console', (message) => message.text().includes('Content Security Policy') && errors.push(message.text()));
  onTestFinished(async () => {
    await context.close();
    expect(errors).toEqual([]);
  });
  return context.newPage();
}

/** Starts the gateway of `host` on a free port if necessary, and returns a new pairing URL. */
export function createPairing(host: TestHost, ...flags: string[]): Promise<Result<'web.pair'>> {
  return host.runJson('web', '--port', '0', ...flags);
}

export async function waitForConnection(page: Page, status: 'live' | 'stale' = 'live'): Promise<void> {
  await page.locator(`[data-connection="${status}"]`).waitFor();
}

/** Opens a paired page of `host` at `path`, and waits until it is connected. `page.goto` accepts a path. */
export async function openPairedPage(host: TestHost, { path = '/', readOnly = false } = {}): Promise<Page> {
  const { url, pairing_url } = await createPairing(host, ...(readOnly ? ['--read-only'] : []));
  const page = await openPage({ baseURL: url });
  await page.goto(path + new URL(pairing_url).hash);
  await waitForConnection(page);
  return page;
}

/** Resolves after the next frame, in which the listeners of media queries and sizes change the layout. */
async function setAppearance(page: Page, viewport: ViewportSize, colorScheme: 'dark' | 'light'): Promise<void> {
  await Promise.all([page.setViewportSize(viewport), page.emulateMedia({ colorScheme })]);
  await page.evaluate('new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))');
}

async function findAxeViolations(page: Page): Promise<string[]> {
  if (!(await page.evaluate('Boolean(window.axe)'))) await page.evaluate(AXE_SOURCE);
  const { violations } = await page.evaluate<AxeResults>('axe.run({ resultTypes: ["violations"], preload: false })');
  return violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
  );
}

/**
 * Checks the page with axe, and for horizontal overflow, as a light desktop and as a dark phone. With
 * FLEET_SCREENSHOTS=DIRECTORY, it checks all four combinations, and saves each as `NAME-SIZE-THEME.png`.
 */
export async function expectAccessible(page: Page, name: string): Promise<void> {
  const directory = process.env.FLEET_SCREENSHOTS;
  const originalViewport = page.viewportSize()!;
  for (const [size, viewport] of Object.entries(VIEWPORTS)) {
    for (const colorScheme of ['dark', 'light'] as const) {
      if (!directory && (size === 'phone') !== (colorScheme === 'dark')) continue;
      await setAppearance(page, viewport, colorScheme);
      const variant = `${name}-${size}-${colorScheme}`;
      if (directory) {
        mkdirSync(directory, { recursive: true });
        await page.screenshot({ path: join(directory, `${variant}.png`) });
      }
      expect(await findAxeViolations(page), `axe on ${variant}`).toEqual([]);
      const overflowing =
        '[...document.querySelectorAll("html, .screen")].some((box) => box.scrollWidth > box.clientWidth)';
      await expect.poll(() => page.evaluate(overflowing), { message: `${variant} is too wide` }).toBe(false);
    }
  }
  await setAppearance(page, originalViewport, 'light');
}
