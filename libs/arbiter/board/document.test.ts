import { expect, test } from 'vitest';
import type { PaneRow, Task } from '#protocol/board-rows';
import { buildBoardContent } from './document.ts';
import { createEmptyShard } from './fleet.fixture.ts';
import { appendCompletionRequest, findUnfinishedWork, removeCompletionRequest } from './unfinished-work.ts';

/** The laptop has the tasks, and `build` has the pane `schema/claude`, which works on the first. */
function createBoard() {
  const [laptop, build] = [createEmptyShard('laptop'), createEmptyShard('build')];
  const addedBy = { hostId: 'laptop', host: 'laptop', at: 0 };
  const putTask = (id: string, fields: Partial<Task> = {}, shard = laptop) => {
    const required = { priority: 5, order: 0, fingerprint: id, keys: { added: id } };
    shard.task.set(id, { type: 'task', id, title: id, after: [], addedBy, ...required, ...fields });
  };
  const putPane = (fields: Partial<PaneRow> = {}) => {
    const required = { paneId: 'p', run: 1, pid: 1, title: 'schema', after: [] };
    build.pane.set('schema/claude', {
      type: 'pane',
      id: 'schema/claude',
      agent: 'claude',
      fan: 'schema',
      ...required,
      ...fields,
    });
  };
  const claimedBy = { hostId: 'build', host: 'build', at: 0, pane: { id: 'p', name: 'schema/claude', run: 1 } };
  putTask('schema', { agent: 'claude', fan: 'schema', claimedBy });
  putTask('docs', { after: [{ hostId: 'laptop', type: 'task', name: 'schema' }] });
  putPane();
  const listSections = () => {
    const { active_tasks, blocked, completed } = buildBoardContent({ own: laptop, all: [laptop, build] });
    return [active_tasks, blocked, completed].map((entries) => entries.map(({ address }) => address).join(' '));
  };
  const getUnfinishedWork = () => findUnfinishedWork({ own: build, all: [build, laptop] }).get('p');
  return { build, claimedBy, putTask, putPane, listSections, getUnfinishedWork };
}

test('a task and its pane are one entry, in the section of the pane', () => {
  const { claimedBy, putTask, putPane, listSections } = createBoard();
  expect(listSections()).toEqual(['schema', 'docs', '']);
  putTask('schema', { agent: 'claude', fan: 'schema' });
  expect(listSections()).toEqual(['schema', 'docs', '']);
  putTask('schema', { agent: 'claude', fan: 'schema', claimedBy });
  putPane({ waitsFor: 'waiting for the user' });
  expect(listSections()).toEqual(['', 'schema docs', '']);
  const end = { outcome: 'done', at: 1 } as const;
  putTask('schema', { agent: 'claude', fan: 'schema', claimedBy, end });
  expect(listSections()).toEqual(['', '', 'schema']);
  // A worker that has claimed the task goes on with other work.
  putTask('schema', { claimedBy, end });
  expect(listSections()).toEqual(['', 'build:schema/claude', 'schema']);
});

test("an agent's unfinished work names what waits for it, and an unambiguous command", () => {
  const { build, putTask, getUnfinishedWork } = createBoard();
  expect(getUnfinishedWork()).toEqual({
    task: 'schema',
    message: 'task schema is not done; waiting for it: laptop:docs; `fleet task done schema` completes it',
  });
  putTask('schema', {}, build);
  expect(getUnfinishedWork()?.task).toBe('laptop:schema');
  putTask('schema', { end: { outcome: 'done', at: 1 } });
  expect(getUnfinishedWork()).toBeUndefined();
  putTask('deploy', { after: [{ hostId: 'build', type: 'pane', name: 'schema/claude' }] });
  expect(getUnfinishedWork()?.task).toBe('schema/claude');
  expect(removeCompletionRequest(appendCompletionRequest('one\n\ntwo', 'schema'))).toBe('one\n\ntwo');
});
