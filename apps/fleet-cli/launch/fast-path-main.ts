import type { CommandSpec } from '../command-line/command.ts';
import { hookCommand } from '../commands/in-pane/hook.ts';
import { reportCommand } from '../commands/in-pane/report.ts';
import { inboxCommand } from '../commands/watch/inbox.ts';
import { lsCommand } from '../commands/watch/ls.ts';
import { peekCommand } from '../commands/watch/peek.ts';
import type { FAST_PATH_COMMANDS } from './fast-path-commands.ts';
import { runProgram } from './program.ts';

const commands: Record<(typeof FAST_PATH_COMMANDS)[number], CommandSpec> = {
  hook: hookCommand,
  inbox: inboxCommand,
  ls: lsCommand,
  peek: peekCommand,
  report: reportCommand,
};

void runProgram([{ heading: 'Commands', commands: Object.values(commands) }]);
