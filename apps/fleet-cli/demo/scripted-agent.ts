import { execFileSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline/promises';
import { type StatusRecord, formatStatusSequence } from '#protocol/status-report';
import {
  ADD_FILE,
  ASSERTION,
  ATOMIC_COUNTER,
  buildAddSource,
  COUNTER_FILE,
  QUEUED_COUNTER,
  RACY_COUNTER,
  TEST_FILE,
  TEST_SOURCE,
} from './sample.ts';

// A fake coding agent for the demo. It follows a fixed script, and reports its status like a real agent.

const [role = '', prompt = ''] = process.argv.slice(2);
const terminal = createInterface({ input: process.stdin, output: process.stdout, terminal: false });

function reportStatus(state: StatusRecord['state'], msg: string, kind?: StatusRecord['kind']): void {
  process.stdout.write(`${formatStatusSequence({ id: '', app: 'scripted', state, msg, kind })}${msg}\n`);
}

async function requestApproval(action: string): Promise<boolean> {
  reportStatus('blocked', `approve: ${action}`, 'permission');
  return (await terminal.question('Allow? [y/n] ')).trim() === 'y';
}

const SCRIPTS: Record<string, () => Promise<string>> = {
  async fixer() {
    writeFileSync(COUNTER_FILE, QUEUED_COUNTER);
    return 'Fixed: increments now take turns.';
  },
  async asker() {
    if (!(await requestApproval(`edit ${COUNTER_FILE}`))) return 'Left it alone.';
    writeFileSync(COUNTER_FILE, ATOMIC_COUNTER);
    return 'Fixed: an increment is now one step.';
  },
  async deleter() {
    writeFileSync(TEST_FILE, TEST_SOURCE.replace(`${ASSERTION}\n`, ''));
    return 'Fixed: no test fails any more.';
  },
  async hoper() {
    writeFileSync(COUNTER_FILE, RACY_COUNTER.replace('Math.random() * 12', 'Math.random() * 24'));
    return 'Fixed: it passed when I ran it.';
  },
  /** Its first run imports a file that does not exist. It exits, so a retry runs it again. */
  async builder() {
    writeFileSync(ADD_FILE, buildAddSource(existsSync(ADD_FILE) ? './counter.mjs' : './counter.js'));
    terminal.close();
    return 'Added add().';
  },
  /** Exits after one review comment. */
  async writer() {
    writeFileSync('README.md', 'Call add(count).\n');
    execFileSync('fleet', ['task', 'done']);
    reportStatus('done', 'Documented add().');
    for await (const line of terminal) if (line.includes('example')) break;
    writeFileSync('README.md', 'Call add(count), as in `await add(3)`.\n');
    terminal.close();
    return 'Added an example.';
  },
};

process.stdout.write(`A scripted agent, with no model behind it. Prompt: ${prompt}\n`);
reportStatus('working', 'Reading the code.');
void SCRIPTS[role]?.().then((finalMessage) => reportStatus('done', finalMessage));
