import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { installEventAgent } from '../support/event-agent.ts';
import { TestHost } from '../support/test-host.ts';

const page = readFileSync(join(import.meta.dirname, '../../docs/scripting.md'), 'utf8');
const entries = [...page.matchAll(/^(\S.*?) {2,}([{A-Z].*(?:\n +.*)*)/gm)];
const shapes = new Map(entries.flatMap(([, names, shape]) => names!.split(', ').map((name) => [name, shape!])));

/**
 * Parses the page's notation. Each key maps to its allowed values separated by `|`, or to '' if any value is allowed.
 */
function parseShape(name: string): unknown {
  const expandShapes = (text: string): string =>
    text.replace(/(\.\.\.)?\b([A-Z]+)\b/g, (_, isSpread, shared) =>
      isSpread ? expandShapes(shapes.get(shared)!).slice(1, -1) : expandShapes(shapes.get(shared)!),
    );
  return JSON.parse(
    expandShapes(shapes.get(name)!).replace(/([\w?]+)(?:: ([\w|]+)|(:))?/g, (_, key, words = '', isNested) =>
      isNested ? `"${key}":` : `"${key}":"${words}"`,
    ),
  );
}

/** Returns the key paths at which `value` does not match `shape`. */
function findMismatches(shape: unknown, value: unknown, keyPath: string): string[] {
  if (value === undefined) return keyPath.endsWith('?') ? [] : [keyPath];
  if (typeof shape === 'string')
    return !shape || value === null || shape.split('|').includes(value as string) ? [] : [keyPath];
  if (Array.isArray(shape)) return (value as unknown[]).flatMap((each) => findMismatches(shape[0], each, keyPath));
  return Object.entries(shape as object).flatMap(([key, inner]) =>
    findMismatches(inner, (value as Record<string, unknown>)[key.replace('?', '')], `${keyPath}.${key}`),
  );
}

test('each command prints the JSON document that docs/scripting.md specifies', async () => {
  const [host, other] = [new TestHost(), new TestHost()];
  host.createRepository();
  host.configureScriptAgents({
    asker: 'touch fix; fleet report blocked --kind question --message "which?"; exec cat',
  });
  const unchecked = new Set([...shapes.keys()].filter((name) => /^[a-z]/.test(name)));
  const checkCommand = async (name: string, ...args: string[]) => {
    const document = await host.runJson(...name.split(' '), ...args);
    expect(findMismatches(parseShape(name), document, name)).toEqual([]);
    unchecked.delete(name);
    return document;
  };
  const checkCommands = async (...commands: string[]): Promise<void> => {
    for (const [name = '', args] of commands.map((command) => command.split(': '))) {
      await checkCommand(name, ...(args?.split(' ') ?? []));
    }
  };

  await checkCommand('host add', 'build', '--via', other.via);
  await checkCommands('host ls', 'host rm: build', 'fan: f --agents asker', 'wait: f', 'ls', 'inbox --count');
  const [{ id }] = (await checkCommand('inbox')).items;
  await checkCommands(`snooze: ${id} 0s`, `ack: ${id}`, `answer: ${id} red`, 'peek: f/asker', 'kill: f');
  await checkCommands('transcript: f/asker', 'usage', 'log', 'init: --dry-run');
  const { emit } = installEventAgent(other);
  await other.runOrThrow('run', '--name', 'agent', '--agent', 'pi', 'go');
  await emit({ type: 'state', state: 'idle' });
  expect(findMismatches(parseShape('interrupt'), await other.runJson('interrupt', 'agent'), 'interrupt')).toEqual([]);
  unchecked.delete('interrupt');
  await checkCommands('verify: f --repeat 1 true', 'compare: f', 'why: f/asker', 'diff: f/asker', 'path: f/asker');
  const comment = await checkCommand('comment add', 'f/asker', 'fix:1', 'why?');
  await checkCommands(
    'comment ls',
    `comment rm: ${comment.id}`,
    'comment send: f',
    'review: f --agent asker',
    'update: f',
  );
  host.runGit('init', '--bare', '../remote.git');
  host.runGit('remote', 'add', 'origin', '../remote.git');
  await checkCommands('pr: f/asker --yes', 'keep: f/asker', 'clean --merged', 'fans', 'clean: f', 'restore: f');
  await checkCommand('run', '--name', 'p', '--lock', 'db', '--', 'sh', '-c', 'echo ready; exec cat');
  await host.waitForText('p', 'ready');
  await checkCommand('send', 'p', 'hello');
  await checkCommands(
    'lock ls',
    'report: done --pane p',
    'forward: p 8080',
    'grant: p spawn',
    'revoke: p spawn',
    'audit',
  );
  await checkCommands('resume: p', 'rm: p --force', 'task add: write', 'task claim', 'task ls', 'status', 'whoami');
  await checkCommands('web: --port 0', 'web pair', 'web devices', 'web stop');
  await checkCommands('doctor', 'daemon status', 'completion: bash');
  // These need a stream, a disconnected link and a service manager, respectively.
  expect([...unchecked]).toEqual(['peek --follow', 'lock break', 'daemon install']);
});
