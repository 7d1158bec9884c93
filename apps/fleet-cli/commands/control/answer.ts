import type { Params } from '#protocol/methods';
import { defineCommand } from '../../command-line/command.ts';
import { readText } from '../../input/arguments.ts';
import { formatSanitizedLines } from '../../output/print.ts';

const VERBS = { approve: 'approved', deny: 'denied', text: 'answered', texts: 'answered' };
const FOLLOW_UPS = {
  sent: '',
  queued: '; the text is queued until its turn has ended and its prompt box is empty',
  unconfirmed: '; the text was typed, but the agent has not begun a turn',
};

export const answerCommand = defineCommand<{ text?: boolean }>({
  usage: 'answer <item> <answer...>',
  summary:
    'answer an inbox item with approve, deny, one of its choices, or text; for a permission prompt, text denies it and gives the reason',
  options: [{ flags: '--text', help: 'treat approve, deny and the choices of a permission prompt as plain text' }],
  examples: [
    'fleet answer k7m2x approve',
    'fleet answer k7m2x "No, keep manual mode"',
    'fleet answer k7m2x "no, use the staging database"',
    'fleet answer k7m2x Blue "Tests, Docs"',
  ],
  progressText: 'answering',
  async run({ args: [item = '', ...texts], options, host, daemon, print, suggest }) {
    const [answerText = ''] = texts;
    const isDecision = (answerText === 'approve' || answerText === 'deny') && !options.text;
    const parsedAnswer: Params<'answer'>['answer'] =
      texts.length > 1
        ? { type: 'texts', texts }
        : isDecision
          ? { type: answerText }
          : { type: 'text', text: await readText(answerText), matchesChoices: !options.text };
    await print(await daemon.call('answer', { host, item, answer: parsedAnswer }), ({ address, state, follow_up }) =>
      formatSanitizedLines(
        `${address}: ${VERBS[parsedAnswer.type]}${FOLLOW_UPS[follow_up ?? 'sent']}${state === 'blocked' ? '; it still needs you' : ''}`,
      ),
    );
    suggest('`fleet inbox` shows what else needs you.');
  },
});
