import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { FleetError, getErrno } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { TreeNode } from '#protocol/methods/pi';
import { defineCommand } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatSanitizedLines } from '../../output/print.ts';
import { formatTable } from '../../output/table.ts';

function formatSession({ conversation, model, thinking_level }: Result<'conversation.fork'>): string {
  return formatSanitizedLines(`Conversation ${conversation}, model ${model ?? 'none'}, thinking ${thinking_level}.`);
}

/** Depth first. The indentation grows only where the tree branches. */
function toTreeRows(tree: TreeNode[]): string[][] {
  const childrenByParent = new Map<string | null, TreeNode[]>();
  for (const node of tree) childrenByParent.set(node.parent, [...(childrenByParent.get(node.parent) ?? []), node]);
  const stack: { node: TreeNode; indent: string; isBranch: boolean }[] = [];
  const pushChildren = (parent: string | null, indent: string): void => {
    const children = childrenByParent.get(parent) ?? [];
    childrenByParent.delete(parent);
    stack.push(...children.toReversed().map((node) => ({ node, indent, isBranch: children.length > 1 })));
  };
  const rows: string[][] = [];
  pushChildren(null, '');
  for (let next = stack.pop(); next; next = stack.pop()) {
    const { node, indent, isBranch } = next;
    rows.push([`${node.id}${node.active ? ' *' : ''}`, node.role, `${indent}${isBranch ? '├ ' : ''}${node.text}`]);
    pushChildren(node.id, isBranch ? `${indent}│ ` : indent);
  }
  return rows;
}

async function formatListing(listing: Result<'conversation.ls'>): Promise<string> {
  const rows = listing.conversations.map(({ id, current, modified, title }) => [
    `${id}${current ? ' *' : ''}`,
    modified,
    title,
  ]);
  const conversations = await formatTable(['CONVERSATION', 'MODIFIED', 'FIRST PROMPT'], rows);
  const tree = await formatTable(['MESSAGE', 'FROM', 'TEXT'], toTreeRows(listing.tree));
  return [formatSession(listing), conversations, tree].join('\n');
}

export const CONVERSATION_TREE_COMMANDS = [
  defineCommand({
    usage: 'conversation ls <pane>',
    summary: 'list Pi’s conversations in the pane’s directory, and the message tree of the current one',
    examples: ['fleet conversation ls review'],
    async run({ args: [pane = ''], host, daemon, print }) {
      await print(await daemon.call('conversation.ls', { host, pane }), formatListing);
    },
  }),
  defineCommand({
    usage: 'conversation fork <pane> <message>',
    summary: 'continue in a new Pi conversation that ends before one of your prompts',
    examples: ['fleet conversation fork review 3f9a01c2'],
    async run({ args: [pane = '', entry = ''], host, daemon, print }) {
      await print(await daemon.call('conversation.fork', { host, pane, entry }), formatSession);
    },
  }),
  defineCommand({
    usage: 'conversation switch <pane> <id>',
    summary: 'open another Pi conversation, or move to a message in the tree of the current one',
    examples: ['fleet conversation switch review 3f9a01c2'],
    async run({ args: [pane = '', target = ''], host, daemon, print }) {
      await print(await daemon.call('conversation.switch', { host, pane, target }), formatSession);
    },
  }),
  defineCommand({
    usage: 'conversation thinking <pane> <level>',
    summary: 'set Pi’s thinking level: off, minimal, low, medium, high, xhigh or max',
    examples: ['fleet conversation thinking review high'],
    async run({ args: [pane = '', level = ''], host, daemon, print }) {
      await print(await daemon.call('conversation.thinking', { host, pane, level }), formatSession);
    },
  }),
  defineCommand({
    usage: 'conversation export <pane> <file>',
    summary: 'write a Pi conversation to a new HTML file on this machine',
    examples: ['fleet conversation export build:review review.html'],
    progressText: 'exporting',
    async run({ args: [pane = '', file = ''], host, daemon, print }) {
      const { conversation, html } = await daemon.call('conversation.export', {
        host,
        pane,
        origin: getCallerOrigin(),
      });
      const path = resolve(file);
      await writeFile(path, html, { flag: 'wx' }).catch((error: unknown) => {
        throw new FleetError(
          'storage',
          `cannot create ${path}: ${getErrno(error)}`,
          'Name a new file in an existing directory.',
        );
      });
      await print({ conversation, path }, () => formatSanitizedLines(`Wrote ${path}.`));
    },
  }),
];
