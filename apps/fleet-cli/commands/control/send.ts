import { openAsBlob } from 'node:fs';
import { describeQueueReason, requiresUserInput } from '#arbiter/delivery';
import { appendImagePaths, type ImageFile, uploadImage } from '#client/image-upload';
import { FleetError } from '#protocol/errors';
import { defineCommand } from '../../command-line/command.ts';
import { runPaneBatch } from '../../command-line/pane-batch.ts';
import { readText } from '../../input/arguments.ts';
import { RAW_OPTION } from '../start/run.ts';

const OUTCOMES = {
  sent: 'sent',
  unconfirmed: 'typed, but the agent has not begun a turn; look with `fleet peek`',
};

export function formatQueued(reason: string | undefined): string {
  const nextStep = requiresUserInput(reason) ? '. It is typed once the prompt box is empty: use `fleet attach`' : '';
  return `queued: ${describeQueueReason(reason)}${nextStep}`;
}

async function openImage(path: string): Promise<ImageFile> {
  try {
    return Object.assign(await openAsBlob(path), { name: path });
  } catch {
    throw new FleetError('not_found', `cannot open the image ${path}`, 'Check the path after --image.');
  }
}

export const sendCommand = defineCommand<{ enter: boolean; raw?: boolean; steer?: boolean; image?: string[] }>({
  usage: 'send <pane> <text>',
  summary: 'type text into a pane, or into every attempt of a fan; - reads the text from stdin',
  options: [
    { flags: '--no-enter', help: 'do not press Enter after it' },
    { flags: '--steer', help: 'add the text to the running turn, instead of queueing it' },
    {
      flags: '--image <file>',
      help: 'copy an image to the pane’s host, and add its path to the text',
      repeatable: true,
    },
    RAW_OPTION,
  ],
  examples: ['fleet send fix-flaky-test "also add a regression test"', 'fleet send build:repl "1 + 1"'],
  progressText: 'typing',
  async run(invocation) {
    const { args, options, daemon } = invocation;
    if (options.steer && !options.enter)
      throw new FleetError('usage', '--steer cannot be combined with --no-enter', 'Use one of them.');
    const prompt = await readText(args[1] ?? '');
    const images = await Promise.all((options.image ?? []).map(openImage));
    return runPaneBatch(invocation, args.slice(0, 1), {
      action: async (pane) => {
        const text = appendImagePaths(
          prompt,
          await Promise.all(images.map((image) => uploadImage(daemon, pane, image))),
        );
        return options.steer
          ? daemon.call('steer', { ...pane, text, raw: options.raw })
          : daemon.call('send', { ...pane, text, enter: options.enter, raw: options.raw });
      },
      describe: ({ delivery, reason }) => (delivery === 'queued' ? formatQueued(reason) : OUTCOMES[delivery]),
      getNextStep: (address) => `\`fleet wait ${address}\` returns when it has finished or needs you.`,
    });
  },
});
