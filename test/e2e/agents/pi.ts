import type { AgentDescription } from './description.ts';
import { addSettings } from './fixture.ts';

const SETTINGS = '.pi/agent/settings.json';

/** Pi has no permission or question dialogs. This user extension adds both. */
const DIALOG_EXTENSION = `export default (pi) => {
  pi.on('tool_call', async ({ input: { command } }, context) => {
    if (!command?.startsWith('touch') || (await context.ui.confirm('Run this?', command))) return;
    context.abort();
    return { block: true, reason: 'Denied' };
  });
  pi.registerTool({
    name: 'question',
    description: 'Asks the user',
    parameters: { type: 'object', properties: { questions: { type: 'array' } } },
    async execute(_id, { questions: [{ question, options }] }, _signal, _onUpdate, { ui }) {
      const choice = await ui.input(question + ' ' + options.map(({ label }) => label).join(' or '));
      return { content: [{ type: 'text', text: choice ?? 'No answer' }] };
    },
  });
};`;

export const PI: AgentDescription = {
  name: 'pi',
  sources: { turn: 'report', prompt: 'hook', startUp: 'report' },
  shellTool: 'bash',
  contextWindow: 200_000,
  interruptKeys: ['Escape'],
  quitCommand: '/quit',
  isQuestionFreeText: true,
  trustMessage: 'Trust project folder?',
  prepare(host) {
    addSettings(host, SETTINGS, { retry: { enabled: false } });
    host.writeFile('home/.pi/agent/extensions/asking.js', DIALOG_EXTENSION);
    // Pi shows the trust dialog only for a project that has its own settings.
    host.writeFile('home/my project/.pi/settings.json', '{}');
  },
  enableRetries(host) {
    addSettings(host, SETTINGS, { retry: { enabled: true, maxRetries: 10 } });
  },
  addUserHook(host, command) {
    const extension = `export default (pi) => pi.on('agent_start', () => pi.exec('sh', ['-c', ${JSON.stringify(command)}]));`;
    return [host.writeFile('home/.pi/agent/extensions/own.js', extension)];
  },
};
