import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { TestHost } from './test-host.ts';

export const readTextFile = (...path: string[]) => readFileSync(join(...path), 'utf8');

export const getStatePath = (host: TestHost, ...path: string[]) => join(host.fleetHome, 'state', ...path);

export const listFilesRecursively = (directory: string) =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

/** Waits until `file` contains `text`, and returns its content. */
export async function waitForFileText(file: string, text: string): Promise<string> {
  await expect.poll(() => readTextFile(file)).toContain(text);
  return readTextFile(file);
}

/** Waits until the pane's stored screen or status contains `text`. */
export async function waitForStoredText(host: TestHost, name: string, text: string): Promise<void> {
  await waitForFileText(getStatePath(host, 'panes', (await host.getPane(name)).id, 'state.json'), text);
}
