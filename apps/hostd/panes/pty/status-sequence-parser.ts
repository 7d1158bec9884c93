import type { StatusSequenceEvent } from '#arbiter/status-sequences';
import {
  parseOsc9Notification,
  parseOsc9Progress,
  parseOsc99,
  parseOsc777,
  parseShellMark,
} from '#protocol/legacy-sequences';
import { parseStatusReport, STATUS_OSC } from '#protocol/status-report';
import type { TerminalEvent } from '#terminal/screen';

/** Longer than any displayed message. It bounds a notification that is never completed. */
const MAX_TEXT_LENGTH = 1000;

const createNotification = (text: string | undefined): StatusSequenceEvent | undefined =>
  text ? { type: 'notification', text } : undefined;

/** Converts the terminal events of one pane to status events. */
export class StatusSequenceParser {
  private commandLine: string | undefined;
  private kittyNotification = { id: '', title: '', body: '' };

  parse(event: TerminalEvent): StatusSequenceEvent | undefined {
    if (event.type === 'reset') return { type: 'reset' };
    if (event.type === 'bell') return { type: 'notification' };
    if (event.type !== 'osc') return undefined;
    const { code, text } = event;
    if (code === STATUS_OSC) {
      const report = parseStatusReport(text);
      return report && { type: 'report', report };
    }
    if (code === 9) {
      const report = parseOsc9Progress(text);
      return report ? { type: 'progress', report } : createNotification(parseOsc9Notification(text));
    }
    if (code === 777) return createNotification(parseOsc777(text));
    if (code === 99) return this.parseKittyNotification(text);
    return code === 133 || code === 633 ? this.parseShellSequence(text) : undefined;
  }

  private parseKittyNotification(text: string): StatusSequenceEvent | undefined {
    const chunk = parseOsc99(text);
    if (!chunk) return undefined;
    const assembled =
      chunk.id === this.kittyNotification.id ? this.kittyNotification : { id: chunk.id, title: '', body: '' };
    if (chunk.part !== 'other') assembled[chunk.part] = (assembled[chunk.part] + chunk.text).slice(0, MAX_TEXT_LENGTH);
    this.kittyNotification = chunk.isLast ? { id: '', title: '', body: '' } : assembled;
    return chunk.isLast ? createNotification([assembled.title, assembled.body].filter(Boolean).join(': ')) : undefined;
  }

  private parseShellSequence(text: string): StatusSequenceEvent | undefined {
    const sequence = parseShellMark(text);
    if (!sequence) return undefined;
    const line = this.commandLine;
    this.commandLine = sequence.type === 'command_line' ? sequence.line.slice(0, MAX_TEXT_LENGTH) : undefined;
    if (sequence.type === 'command_line') return undefined;
    return sequence.type === 'command' ? { ...sequence, line } : sequence;
  }
}
