import type { DaemonClient } from '#client/daemon-client';
import type { BoardDocument } from '#protocol/board-document';
import { DEFAULT_PRIORITY, MAX_PRIORITY } from '#protocol/board-limits';
import { EXIT } from '#protocol/errors';
import { MAX_FRAME_BYTES } from '#protocol/limits';
import type { Params } from '#protocol/methods';
import type { TaskFanOptions } from '#protocol/methods/fans';
import { callTaskMethod } from '../../board/task-requests.ts';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { parseCount, readText } from '../../input/arguments.ts';
import { formatSanitizedLines, printNotice } from '../../output/print.ts';
import { ATTEMPT_OPTIONS } from '../start/fan.ts';
import { AFTER_OPTION, HEARTBEAT_OPTION } from '../start/run.ts';

/** The list and the environment must fit in one request frame. */
const MAX_LIST_BYTES = 0.75 * MAX_FRAME_BYTES;

type Options = Pick<
  Params<'task.add'>,
  'id' | 'priority' | 'after' | 'agent' | 'cwd' | 'hosts' | 'yes' | 'force' | 'headless'
> &
  TaskFanOptions & {
    heartbeat?: number;
    lines?: boolean;
    wait?: boolean;
  };

/** Waits until each task is done, has an alert or is removed, and prints why one waits. Returns the number done. */
function waitForTasks(daemon: DaemonClient, addresses: string[]): Promise<number> {
  const pending = new Set(addresses);
  /** The last printed notice of each task that the board has listed. A replica may list a new task late. */
  const notices = new Map<string, string | undefined>();
  let doneCount = 0;
  const indexTasks = <Entry extends { type: string; address: string }>(entries: Entry[]): Map<string, Entry> =>
    new Map(entries.filter(({ type }) => type === 'task').map((entry) => [entry.address, entry]));
  const updatePending = (board: BoardDocument): void => {
    const [alerts, blocked, completed] = [
      indexTasks(board.alerts),
      indexTasks(board.blocked),
      indexTasks(board.completed),
    ];
    const open = indexTasks([...board.active_tasks, ...board.blocked, ...board.next_steps]);
    for (const address of pending) {
      const isDone = completed.get(address)?.outcome === 'done';
      const isRemoved = notices.has(address) && !open.has(address) && !isDone;
      const failure = alerts.get(address)?.message ?? (isRemoved ? 'was removed' : undefined);
      const notice = failure ?? blocked.get(address)?.reason;
      if (notice && notice !== notices.get(address)) printNotice(`${address}: ${notice}`);
      if (open.has(address)) notices.set(address, notice);
      if (isDone) doneCount++;
      if (isDone || failure) pending.delete(address);
    }
  };
  return new Promise((resolve, reject) => {
    const onBoard = (board: BoardDocument): void => {
      updatePending(board);
      if (pending.size === 0) resolve(doneCount);
    };
    daemon.call('status', { watch: true }, onBoard).catch(reject);
  });
}

export const taskAddCommand = defineCommand<Options>({
  usage: 'task add <text...>',
  summary: 'queue a task, and print its id; - reads the text from stdin',
  options: [
    { flags: '--id <id>', help: 'the task id (default: t1, t2, …)' },
    {
      flags: '--priority <number>',
      help: `lower numbers run first (default: ${DEFAULT_PRIORITY})`,
      parse: (text, flag) => parseCount(text, flag, { min: 0, max: MAX_PRIORITY }),
    },
    AFTER_OPTION,
    {
      flags: '--agent <agent>',
      help: 'run this agent on the task in a worktree, once the task is ready and a slot is free',
    },
    {
      flags: '--cwd <directory>',
      help: 'with --agent, the repository; on another host, relative to the home directory',
    },
    { flags: '--hosts <hosts>', help: 'with --agent, run on the least busy of these hosts, such as local,build' },
    { flags: '--yes', help: 'with --agent, confirm the repository’s .fleet.toml' },
    ...ATTEMPT_OPTIONS,
    HEARTBEAT_OPTION,
    { flags: '--lines', help: 'create one task per line of the text' },
    { flags: '--wait', help: 'wait until the task is done; exit with 1 if it fails or gets another alert' },
    { flags: '--force', help: 'add it even if an active task or fan has the same text' },
  ],
  examples: [
    'fleet task add "migrate the schema" --id schema --priority 1',
    'fleet task add "update the API docs" --after schema --agent claude',
    'fleet task add "add the endpoint" --agent claude=opus --approve edits --check "npm test" --retries 2',
    'fleet task add --lines - < todo.txt',
  ],
  async run({ args, options, host, daemon, print, suggest }) {
    const {
      lines: isList,
      wait,
      heartbeat: heartbeatMs,
      id,
      priority,
      after,
      agent,
      cwd,
      hosts,
      yes,
      force,
      headless,
      ...fanOptions
    } = options;
    const requestOptions = { id, priority, after, agent, cwd, hosts, yes, force, headless };
    const text = await readText(args.join(' '), isList ? MAX_LIST_BYTES : undefined);
    const lines = isList ? text.split('\n').flatMap((line) => line.trim() || []) : [];
    const params = {
      host,
      origin: getCallerOrigin(),
      texts: lines.length > 0 ? lines : [text],
      heartbeatMs,
      ...requestOptions,
      fanOptions: Object.keys(fanOptions).length > 0 ? fanOptions : undefined,
    };
    const added = await callTaskMethod(daemon, 'task.add', params);
    await print(isList ? added : added.tasks[0], () =>
      formatSanitizedLines(...added.tasks.map(({ address }) => address)),
    );
    if (!wait) return suggest(agent ? '`fleet status` shows it start.' : 'A worker takes it with `fleet task claim`.');
    const doneCount = await waitForTasks(
      daemon,
      added.tasks.map(({ address }) => address),
    );
    return doneCount === added.tasks.length ? EXIT.done : doneCount > 0 ? EXIT.partial : EXIT.failed;
  },
});
