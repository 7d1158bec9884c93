import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gemini } from '../../agents/gemini.ts';
import { ScreenMonitor } from './screen-monitor.ts';
import type { MonitoredPane } from '../monitored-pane.ts';

/** Returns the messages of the dialogs that are reported while a starting Gemini shows the screen for a minute. */
function collectDialogMessages(screenName: string, ...extraRows: string[]) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const recording = readFileSync(new URL(`../../agents/screens/gemini/${screenName}.txt`, import.meta.url), 'utf8');
  const [title, ...lines] = recording.split('\n');
  const messages: string[] = [];
  const pane = {
    agent: gemini,
    status: { current: { state: 'unknown' } },
    isAlive: true,
    apply: ({ screenState }) => screenState?.shows === 'dialog' && messages.push(screenState.message),
  };
  new ScreenMonitor(
    pane as unknown as MonitoredPane,
    () => ({ title: title!, lines: [...lines, ...extraRows] }),
    () => {},
    () => undefined,
  ).onOutput([]);
  vi.advanceTimersByTime(60_000);
  return messages;
}

test('a slow restart after the trust dialog is not reported as a block', () => {
  expect(collectDialogMessages('restarting')).toEqual([]);
  expect(collectDialogMessages('restarting', 'Press Ctrl+C again to exit.')).toEqual([]);
});

test('an unknown screen after the restart is reported as a block', () => {
  expect(collectDialogMessages('restarting', 'Enter a code:')).toEqual(['stopped at start-up: Enter a code:']);
});
