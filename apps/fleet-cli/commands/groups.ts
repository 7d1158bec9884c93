import type { CommandGroup } from '../command-line/command.ts';
import { auditCommand } from './access/audit.ts';
import { grantCommand, revokeCommand } from './access/grant.ts';
import { whoamiCommand } from './access/whoami.ts';
import { lockBreakCommand, lockCommand, lockLsCommand } from './board/lock.ts';
import { mcpCommand } from './board/mcp.ts';
import { statusCommand } from './board/status.ts';
import { taskAddCommand } from './board/task-add.ts';
import {
  taskBeatCommand,
  taskBlockCommand,
  taskDoneCommand,
  taskFailCommand,
  taskRetryCommand,
  taskRmCommand,
  taskUnblockCommand,
} from './board/task-change.ts';
import { taskClaimCommand } from './board/task-claim.ts';
import { taskLsCommand } from './board/task-ls.ts';
import { cleanCommand, restoreCommand } from './cleanup/clean.ts';
import { fansCommand } from './cleanup/fans.ts';
import { keepCommand } from './cleanup/keep.ts';
import { pullRequestCommand } from './cleanup/pull-request.ts';
import { ackCommand } from './control/ack.ts';
import { answerCommand } from './control/answer.ts';
import { attachCommand } from './control/attach.ts';
import { compactCommand, interruptCommand, modelCommand } from './control/conversation.ts';
import { CONVERSATION_TREE_COMMANDS } from './control/conversation-tree.ts';
import { forwardCommand } from './control/forward.ts';
import { killCommand } from './control/kill.ts';
import { resumeCommand } from './control/resume.ts';
import { rmCommand } from './control/rm.ts';
import { sendCommand } from './control/send.ts';
import { snoozeCommand } from './control/snooze.ts';
import { hostAddCommand } from './hosts/add.ts';
import { hostLoginCommand } from './hosts/login.ts';
import { hostLsCommand } from './hosts/ls.ts';
import { hostRmCommand } from './hosts/rm.ts';
import { hostUpgradeCommand } from './hosts/upgrade.ts';
import { gateCommand } from './in-pane/gate.ts';
import { hookCommand } from './in-pane/hook.ts';
import { reportCommand } from './in-pane/report.ts';
import { COMMENT_COMMANDS } from './review/comment.ts';
import { reviewCommand } from './review/review.ts';
import { updateCommand } from './review/update.ts';
import { completeCommand, completionCommand } from './setup/completion.ts';
import { daemonInstallCommand } from './setup/daemon-install.ts';
import { daemonRestartCommand, daemonStatusCommand, daemonStopCommand } from './setup/daemon.ts';
import { doctorCommand } from './setup/doctor.ts';
import { PACKAGE_COMMANDS } from './setup/package.ts';
import { demoCommand } from './start/demo.ts';
import { fanCommand } from './start/fan.ts';
import { initCommand } from './start/init.ts';
import { runCommand } from './start/run.ts';
import { shellCommand } from './start/shell.ts';
import { compareCommand } from './verification/compare.ts';
import { diffCommand } from './verification/diff.ts';
import { pathCommand } from './verification/path.ts';
import { verifyCommand } from './verification/verify.ts';
import { whyCommand } from './verification/why.ts';
import { dashboardCommand } from './watch/dashboard.ts';
import { inboxCommand } from './watch/inbox.ts';
import { logCommand } from './watch/log.ts';
import { lsCommand } from './watch/ls.ts';
import { peekCommand } from './watch/peek.ts';
import { transcriptCommand } from './watch/transcript.ts';
import { usageCommand } from './watch/usage.ts';
import { waitCommand } from './watch/wait.ts';
import { WEB_COMMANDS } from './watch/web.ts';

export const COMMAND_GROUPS: CommandGroup[] = [
  { heading: 'Start', commands: [fanCommand, initCommand, runCommand, shellCommand, demoCommand] },
  {
    heading: 'Watch',
    commands: [
      dashboardCommand,
      ...WEB_COMMANDS,
      inboxCommand,
      lsCommand,
      peekCommand,
      transcriptCommand,
      waitCommand,
      logCommand,
      usageCommand,
    ],
  },
  {
    heading: 'Control',
    commands: [
      answerCommand,
      attachCommand,
      sendCommand,
      interruptCommand,
      compactCommand,
      modelCommand,
      ...CONVERSATION_TREE_COMMANDS,
      forwardCommand,
      ackCommand,
      snoozeCommand,
      killCommand,
      resumeCommand,
      rmCommand,
    ],
    parents: { conversation: 'manage an agent’s conversation' },
  },
  { heading: 'Compare and verify', commands: [compareCommand, verifyCommand, whyCommand, diffCommand, pathCommand] },
  {
    heading: 'Review and update',
    commands: [...COMMENT_COMMANDS, reviewCommand, updateCommand],
    parents: { comment: 'manage review comments: add, ls, rm, send' },
  },
  {
    heading: 'Keep and clean up',
    commands: [keepCommand, pullRequestCommand, cleanCommand, restoreCommand, fansCommand],
  },
  {
    heading: 'Board',
    commands: [
      statusCommand,
      taskAddCommand,
      taskClaimCommand,
      taskBeatCommand,
      taskBlockCommand,
      taskUnblockCommand,
      taskDoneCommand,
      taskFailCommand,
      taskRetryCommand,
      taskLsCommand,
      taskRmCommand,
      lockCommand,
      lockLsCommand,
      lockBreakCommand,
      mcpCommand,
    ],
    parents: { task: 'manage the task queue: add, claim, beat, block, unblock, done, fail, retry, ls, rm' },
  },
  { heading: 'From inside a pane', commands: [reportCommand, hookCommand, gateCommand] },
  { heading: 'Access', commands: [whoamiCommand, grantCommand, revokeCommand, auditCommand] },
  {
    heading: 'Hosts',
    commands: [hostAddCommand, hostLsCommand, hostLoginCommand, hostUpgradeCommand, hostRmCommand],
    parents: { host: 'link to other machines: add, ls, login, upgrade, rm' },
  },
  {
    heading: 'Set up',
    commands: [
      doctorCommand,
      completionCommand,
      completeCommand,
      daemonStatusCommand,
      daemonRestartCommand,
      daemonStopCommand,
      daemonInstallCommand,
      ...PACKAGE_COMMANDS,
    ],
    parents: {
      daemon: 'manage the daemon: status, restart, stop, install',
      package: 'manage Pi’s packages: add, update, rm, ls',
    },
  },
];
