import { EventEmitter } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import type { AgentEvent, AgentEventOf } from '#protocol/conversation';
import { MAX_PROMPT_BYTES } from '#protocol/limits';
import { sanitizeLine, sanitizeLines } from '#protocol/text';
import type { Screen, Size } from '#terminal/screen';
import type { DisplayState } from '../../storage/headless-state.ts';
import type { DisplayEvents, Pane, PaneDisplay } from '../pane.ts';
import { type EditorAction, LineEditor } from './line-editor.ts';

const STYLES = { plain: '0', bold: '1', dim: '2', red: '31', yellow: '33', cyan: '36' };
/** `transcript` has the rest. */
const MAX_TOOL_OUTPUT_LINES = 8;
const MAX_TOOL_OUTPUT_LENGTH = 2000;
const ENABLE_BRACKETED_PASTE = '\x1b[?2004h';
const DISABLE_AUTO_WRAP = '\x1b[?7l';
const ENABLE_AUTO_WRAP = '\x1b[?7h';

type TextStyle = keyof typeof STYLES;
type Paragraph = [style: TextStyle, text: string];

interface DisplayHost {
  getScreen(): Screen;
  requestResize(size: Size): void;
  onAction(action: EditorAction): void;
}

const formatChoices = (choices: string[] = []): string =>
  choices.map((label, index) => `\n  ${index + 1}. ${label}`).join('');

function formatToolCall({ status, name, subject, output, diffs = [] }: AgentEventOf<'tool_call'>): Paragraph[] {
  const title = subject ? `${name}: ${subject}` : name;
  if (status === 'pending') return [];
  if (status === 'in_progress') return [['cyan', `* ${title}`]];
  const lines = output?.slice(0, MAX_TOOL_OUTPUT_LENGTH).trimEnd().split('\n', MAX_TOOL_OUTPUT_LINES) ?? [];
  const details = [...lines, ...diffs.map(({ path }) => path)].map((line) => `\n    ${line}`).join('');
  return [[status === 'failed' ? 'red' : 'dim', `  ${status}: ${title}${details}`]];
}

function formatEvent(event: AgentEvent): Paragraph[] {
  switch (event.type) {
    case 'user_message':
      return [['bold', `\n> ${event.text}`]];
    case 'agent_message':
      return [['plain', event.text]];
    case 'reasoning':
      return [['dim', event.text]];
    case 'tool_call':
      return formatToolCall(event);
    case 'permission_request':
      return [
        ['yellow', `? ${event.text}${formatChoices(event.choices)}`],
        ['dim', `Enter y to approve${event.choices?.length ? ', a number to choose,' : ','} or n to deny.`],
      ];
    case 'question':
      return [
        ...event.questions.map(({ text, choices }): Paragraph => ['yellow', `? ${text}${formatChoices(choices)}`]),
        ['dim', 'Enter a number or a text for each question.'],
      ];
    case 'request_resolved':
      return [['dim', `  ${event.outcome}${event.text ? `: ${event.text}` : ''}`]];
    case 'compaction':
      return [['dim', 'The conversation was compacted.']];
    case 'retry':
      return [['yellow', `retrying${event.text ? `: ${event.text}` : ''}`]];
    case 'error':
    case 'usage_limit':
      return [['red', event.text]];
    case 'turn_end':
      return event.stop_reason === 'cancelled' ? [['dim', 'The turn was interrupted.']] : [];
    default:
      return [];
  }
}

/** Shows a headless pane's conversation on its screen, with a viewer's draft in the row below it. */
export class ConversationDisplay extends EventEmitter<DisplayEvents> implements PaneDisplay {
  private readonly editor = new LineEditor(MAX_PROMPT_BYTES);

  constructor(
    readonly pane: Pane,
    readonly state: DisplayState,
    private readonly host: DisplayHost,
  ) {
    super();
    this.setMaxListeners(0);
  }

  get screen(): Screen {
    return this.host.getScreen();
  }

  resize(size: Size): void {
    this.host.requestResize(size);
  }

  writeInput(bytes: Buffer): void {
    const { draft, actions } = this.editor.applyKeys(this.state.draft, bytes);
    this.updateAboveDraft(() => (this.state.draft = draft));
    for (const action of actions) this.host.onAction(action);
  }

  beginRun(size: Size): void {
    if (this.pane.run) this.screen.resetForNewRun();
    Object.assign(this.state, { outputColumn: undefined, streamedTypes: [], lastSource: undefined });
    this.applySize(size);
    this.feed(ENABLE_BRACKETED_PASTE);
    this.showText('dim', 'Headless pane. When attached, type a prompt and press Enter; Ctrl-C interrupts the turn.');
  }

  applySize(size: Size): void {
    this.updateAboveDraft(() => {
      this.screen.resize(size);
      this.emit('redrawn');
    });
  }

  showEvent(event: AgentEvent): void {
    const { state } = this;
    if (event.type === 'agent_message_chunk' || event.type === 'agent_thought_chunk') {
      const type = event.type === 'agent_message_chunk' ? 'agent_message' : 'reasoning';
      if (!state.streamedTypes.includes(type)) state.streamedTypes.push(type);
      return this.showText(type === 'reasoning' ? 'dim' : 'plain', event.text, type);
    }
    const wasStreamed = state.streamedTypes.includes(event.type);
    state.streamedTypes = event.type === 'turn_end' ? [] : state.streamedTypes.filter((type) => type !== event.type);
    if (wasStreamed || event.type === 'turn_end') this.showText('plain', '');
    if (!wasStreamed) for (const [style, text] of formatEvent(event)) this.showText(style, text);
  }

  /** With `source`, the next text from the same source continues the line. */
  showText(style: TextStyle, text: string, source?: string): void {
    const { state } = this;
    this.updateAboveDraft(() => {
      const startsLine = source === undefined || source !== state.lastSource;
      const before = startsLine && this.screen.cursor.column > 0 ? '\r\n' : '';
      const after = source === undefined && text !== '' ? '\r\n' : '';
      const lines = sanitizeLines(stripVTControlCharacters(text).replaceAll('\r', '')).replaceAll('\n', '\r\n');
      state.lastSource = source;
      this.feed(`${before}\x1b[${STYLES[style]}m${lines}\x1b[m${after}`);
    });
  }

  private updateAboveDraft(update: () => void): void {
    const { state, screen } = this;
    if (state.outputColumn !== undefined)
      this.feed(`\r\x1b[K${state.outputColumn > 0 ? `\x1b[A\x1b[${state.outputColumn + 1}G` : ''}`);
    state.outputColumn = undefined;
    update();
    if (state.draft === '') return;
    const { cols } = screen.size;
    const { column } = screen.cursor;
    // The cursor cannot be put back after the last column, so a full row continues in the next one.
    state.outputColumn = column < cols - 1 ? column : 0;
    const visibleDraft = sanitizeLine(state.draft.slice(-Math.max(1, cols - 3)));
    this.feed(`${column > 0 ? '\r\n' : ''}${DISABLE_AUTO_WRAP}> ${visibleDraft}${ENABLE_AUTO_WRAP}`);
  }

  private feed(text: string): void {
    this.emit('output', this.screen.feed(Buffer.from(text)).forViewers);
  }
}
