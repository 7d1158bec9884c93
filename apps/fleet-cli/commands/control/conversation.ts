import { defineCommand } from '../../command-line/command.ts';
import { runPaneBatch } from '../../command-line/pane-batch.ts';
import { formatQueued } from './send.ts';

export const interruptCommand = defineCommand({
  usage: 'interrupt <pane>',
  summary: 'end the running turn of an agent, or of every attempt of a fan',
  examples: ['fleet interrupt fix-flaky-test/codex'],
  progressText: 'interrupting',
  run: (invocation) =>
    runPaneBatch(invocation, invocation.args, {
      action: (pane) => invocation.daemon.call('interrupt', pane),
      describe: ({ was_running }) => (was_running ? 'interrupted' : 'no turn was running'),
      getNextStep: (address) => `\`fleet send ${address} TEXT\` starts the next turn.`,
    }),
});

export const compactCommand = defineCommand({
  usage: 'conversation compact <pane> [instructions]',
  summary: 'make the agent summarize its conversation, to free its context window',
  examples: ['fleet conversation compact review "keep the list of findings"'],
  progressText: 'compacting',
  run: (invocation) =>
    runPaneBatch(invocation, invocation.args.slice(0, 1), {
      action: (pane) => invocation.daemon.call('conversation.compact', { ...pane, instructions: invocation.args[1] }),
      describe: ({ delivery, reason }) => (delivery === 'queued' ? formatQueued(reason) : 'compaction requested'),
      getNextStep: (address) => `\`fleet transcript ${address}\` shows the result.`,
    }),
});

export const modelCommand = defineCommand({
  usage: 'conversation model <pane> <model>',
  summary: 'change the model for the following turns',
  examples: ['fleet conversation model review anthropic/claude-opus-4-7'],
  run: (invocation) =>
    runPaneBatch(invocation, invocation.args.slice(0, 1), {
      action: (pane) => invocation.daemon.call('conversation.model', { ...pane, model: invocation.args[1] ?? '' }),
      describe: ({ delivery, reason }) => (delivery === 'queued' ? formatQueued(reason) : 'model change requested'),
      getNextStep: () => false,
    }),
});
