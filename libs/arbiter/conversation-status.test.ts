import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { AgentEvent } from '#protocol/conversation';
import { getInboxEntries } from './inbox.ts';
import { getNextDeadline, reduceStatus, type StatusEvent } from './pane-status.ts';
import { collectAnswers } from './requests.ts';
import { createInitialStatus, type OpenRequest } from './status-schema.ts';

const emit = (...events: AgentEvent[]): StatusEvent => ({ type: 'agent_events', events });
const report = (state: string): StatusEvent =>
  ({ type: 'sequences', events: [{ type: 'report', report: { id: '', state, app: 'pi' } }] }) as StatusEvent;

/** A number advances the clock by that many ms. */
function replayEvents(...steps: (StatusEvent | number)[]) {
  let now = 0;
  let status = createInitialStatus(now);
  for (const step of steps) {
    if (typeof step === 'number') now += step;
    if (typeof step !== 'number') status = reduceStatus(status, step, now);
    else if ((getNextDeadline(status) ?? Infinity) <= now) status = reduceStatus(status, { type: 'deadline' }, now);
  }
  return { status, inbox: getInboxEntries(status) };
}

describe('a request', () => {
  const request = emit({ type: 'permission_request', id: 'r', text: 'Bash: make', tool_call_id: 'c' });
  const resolution = emit({ type: 'request_resolved', id: 'r', outcome: 'approved' });

  test('and the report of its dialog are one item with one id, in either order', () => {
    for (const [first, second] of [
      [request, report('blocked')],
      [report('blocked'), request],
    ]) {
      const { episode } = replayEvents(report('working'), first!).inbox[0]!;
      expect(replayEvents(report('working'), first!, 5, second!).inbox).toMatchObject([
        { message: 'Bash: make', episode },
      ]);
    }
  });

  test('leaves no item for its closing dialog, unless the dialog stays open', () => {
    expect(replayEvents(report('blocked'), request, resolution).inbox).toEqual([]);
    expect(replayEvents(report('blocked'), request, resolution, 2000).inbox).toMatchObject([{ state: 'blocked' }]);
  });

  test.each([
    emit({ type: 'turn_end', stop_reason: 'cancelled' }),
    emit({ type: 'tool_call', id: 'c', name: 'Bash', status: 'cancelled' }),
  ])('is closed by the end of its turn or tool', (end) => {
    expect(replayEvents(report('working'), request, end).status.current.state).toBe('working');
  });

  test('selects exactly the labels that an answer lists, even if they contain commas', () => {
    const labels = fc.uniqueArray(fc.stringMatching(/^[a-z]{1,3}(, [A-Z]{1,3})?!$/), { minLength: 1 });
    fc.assert(
      fc.property(
        labels.chain((choices) => fc.tuple(fc.constant(choices), fc.shuffledSubarray(choices, { minLength: 1 }))),
        ([choices, selected]) => {
          const question = { questions: [{ text: '', choices, is_multiple: true }] } as OpenRequest;
          expect(collectAnswers(question, [selected.join(', ')])).toEqual([selected]);
          expect(collectAnswers(question, selected)).toEqual([selected]);
          expect(collectAnswers(question, [`${selected[0]}, other`])).toEqual([[`${selected[0]}, other`]]);
        },
      ),
      { seed: 16 },
    );
  });
});

describe('a usage limit', () => {
  const createLimit = (resetsAt: number) =>
    emit({ type: 'usage_limit', text: 'limit', resets_at: new Date(resetsAt).toISOString() });
  const limited = [report('working'), createLimit(10_000), report('error')];

  test('replaces the error, and is continued when it resets', () => {
    expect(replayEvents(...limited, 9999).inbox).toMatchObject([{ kind: 'usage_limit', resetsAt: 10_000 }]);
    expect(replayEvents(...limited, 15_000)).toMatchObject({ inbox: [], status: { hasContinued: true } });
  });

  test('outlasts a report of its own turn that arrives late, but not a later turn', () => {
    expect(replayEvents(report('done'), createLimit(10_000), 5, report('working')).status.usageLimit).toBeDefined();
    expect(replayEvents(...limited, 5000, report('working')).status.usageLimit).toBeUndefined();
  });

  test('ends if its turn completes with another model', () => {
    const turnEnd = emit({ type: 'turn_end', stop_reason: 'end_turn' });
    const { inbox } = replayEvents(report('working'), createLimit(10_000), turnEnd, report('done'));
    expect(inbox).toMatchObject([{ state: 'done' }]);
  });

  test('is not continued after a user’s key, or from the history of a conversation', () => {
    expect(replayEvents(...limited, { type: 'typed', byUser: true }, 15_000).status.hasContinued).toBeUndefined();
    expect(replayEvents(3_600_000, ...limited).status.usageLimit).toBeUndefined();
  });

  test('that rejects the continuation is continued again only if the agent made progress', () => {
    const getContinuation = (...progress: StatusEvent[]) =>
      replayEvents(...limited, 15_000, report('working'), ...progress, createLimit(30_000)).status.usageLimit
        ?.continuation;
    expect(getContinuation()).toBe('used');
    expect(getContinuation(emit({ type: 'tool_call', id: 'c', name: 'Bash', status: 'completed' }))).toBe('pending');
  });
});

test('a tool that arrives before the report of its turn stays in that turn', () => {
  const events = emit(
    { type: 'user_message', text: 'go' },
    { type: 'tool_call', id: 'c', name: 'Bash', status: 'in_progress' },
  );
  expect(replayEvents(report('done'), events, 5, report('working')).status.turn.tools).toMatchObject([
    { name: 'Bash' },
  ]);
});

test('a dialog after a turn keeps the final message, until the next turn starts', () => {
  const message = emit({ type: 'agent_message', text: 'finished' });
  for (const order of [
    [report('done'), message, report('blocked')],
    [report('done'), report('blocked'), message],
  ]) {
    const steps = [report('working'), ...order];
    expect(replayEvents(...steps, report('done')).inbox).toMatchObject([{ state: 'done', message: 'finished' }]);
    expect(replayEvents(...steps, report('working'), report('done')).inbox).toMatchObject([{ message: undefined }]);
  }
});
