import { Check, CornerDownLeft, X } from 'lucide-react';
import { type ReactNode, useEffect, useRef, useState } from 'react';
import type { AgentEventOf, Question } from '#protocol/conversation';
import type { Params } from '#protocol/methods';
import { sanitizeLine, sanitizeLines } from '#protocol/text';
import type { ItemDocument } from '#protocol/views';
import { daemon } from '../connection/daemon.ts';
import { useQuery } from '../connection/hooks.ts';
import { useConnection, useHasFullAccess } from '../connection/session.ts';
import { Button, IconButton } from './button.tsx';
import { EditDiff } from './edit-diff.tsx';
import { showToast, useAction } from './toast.tsx';

type Answer = Params<'answer'>['answer'];

/** Taps are ignored for this long after a request appears or moves, because they target the previous layout. */
const STABLE_LAYOUT_MS = 500;
const CONFIRMATIONS = { approve: 'Approved', deny: 'Denied', text: 'Answered', texts: 'Answered' };

/** Whether `layoutKey` has been unchanged for `STABLE_LAYOUT_MS`. */
function useIsLayoutStable(layoutKey: string): boolean {
  const [stable, setStable] = useState<{ layoutKey: string }>();
  useEffect(() => {
    const timer = setTimeout(() => setStable({ layoutKey }), STABLE_LAYOUT_MS);
    return () => {
      clearTimeout(timer);
      setStable(undefined);
    };
  }, [layoutKey]);
  return stable?.layoutKey === layoutKey;
}

interface ReplyFieldProps {
  label: string;
  isDisabled: boolean;
  onSubmit: (text: string) => void;
}

/** Enter sends, and Shift+Enter adds a line. */
export function ReplyField({ label, isDisabled, onSubmit }: ReplyFieldProps): ReactNode {
  const [text, setText] = useState('');
  const canSubmit = !isDisabled && text.trim() !== '';
  return (
    <div className="reply-field">
      <textarea
        rows={1}
        aria-label={label}
        placeholder={`${label}…`}
        enterKeyHint="send"
        value={text}
        onChange={({ target }) => setText(target.value)}
        onKeyDown={(event) => {
          if (event.key !== 'Enter' || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          if (canSubmit) onSubmit(text);
        }}
      />
      <IconButton icon={CornerDownLeft} label="Send" disabled={!canSubmit} onClick={() => onSubmit(text)} />
    </div>
  );
}

function ToolCallDetails({ call }: { call: AgentEventOf<'tool_call'> }): ReactNode {
  const { diffs, input, subject } = call;
  if (diffs) return diffs.map((edit, index) => <EditDiff key={index} edit={edit} />);
  if (input === undefined || input === null) return null;
  return (
    <details open={subject === undefined}>
      <summary>Arguments</summary>
      <pre className="code-block" tabIndex={0}>
        {sanitizeLines(JSON.stringify(input, null, 2))}
      </pre>
    </details>
  );
}

interface QuestionsProps {
  questions: Question[];
  isDisabled: boolean;
  onAnswer: (answer: Answer) => void;
}

/** Several questions, or one with several selectable choices. */
function QuestionList({ questions, isDisabled, onAnswer }: QuestionsProps): ReactNode {
  const form = useRef<HTMLFormElement>(null);
  const [texts, setTexts] = useState<string[]>([]);
  const readTexts = (): string[] => {
    const data = new FormData(form.current!);
    return questions.map((_, index) => {
      const selected = data.getAll(`choice-${index}`) as string[];
      return (data.get(`text-${index}`) as string).trim() || selected.join(', ');
    });
  };
  const canSubmit = !isDisabled && texts.length > 0 && texts.every(Boolean);
  return (
    <form
      ref={form}
      className="stack"
      onChange={() => setTexts(readTexts())}
      onSubmit={(event) => {
        event.preventDefault();
        onAnswer({ type: 'texts', texts });
      }}
    >
      {questions.map(({ text, choices, is_multiple }, index) => (
        <fieldset key={index} className="choices">
          <legend className="request-text">{sanitizeLines(text)}</legend>
          {choices.map((choice) => (
            <label key={choice} className="choice">
              <input type={is_multiple ? 'checkbox' : 'radio'} name={`choice-${index}`} value={choice} />
              {sanitizeLine(choice)}
            </label>
          ))}
          <input className="input" name={`text-${index}`} aria-label="Your own answer" placeholder="Your own answer…" />
        </fieldset>
      ))}
      <div className="request-actions">
        <Button type="submit" variant="primary" disabled={!canSubmit}>
          Send answers
        </Button>
        <Button disabled={isDisabled} onClick={() => onAnswer({ type: 'deny' })}>
          Decline
        </Button>
      </div>
    </form>
  );
}

interface RequestFormProps {
  /** A blocked item. */
  item: ItemDocument;
  /** Changes when the form moves on the screen. */
  position?: string;
}

/** Shows the whole request of `item`, and answers only that item. Give it `key={item.id}`. */
export function RequestForm({ item, position }: RequestFormProps): ReactNode {
  const { host, id, kind, choices } = item;
  const details = useQuery('item.request', item.stale ? undefined : { host, item: id }, item.message ?? '');
  const request = details.data?.request;
  const call = details.data?.tool_call as AgentEventOf<'tool_call'> | null | undefined;
  const questions = (request?.questions as Question[] | undefined)?.slice(details.data?.answered) ?? [];
  const hasLoaded = details.data !== undefined || details.error !== undefined;
  const isLayoutStable = useIsLayoutStable(`${position} ${hasLoaded} ${choices.length} ${item.message}`);
  const hasFullAccess = useHasFullAccess();
  const action = useAction();
  const isDisabled = useConnection().status !== 'live' || item.stale || action.isPending;
  const acceptsInput = hasLoaded && isLayoutStable;
  const sendAnswer = (answer: Answer): void => {
    if (!acceptsInput) return;
    action.run(async () => {
      await daemon.call('answer', { host, item: id, answer });
      showToast(`${CONFIRMATIONS[answer.type]}: ${item.address}`);
    });
  };
  // `aria-disabled` does not dim a button, which would flicker each time the list moves.
  const getButtonProps = (answer: Answer): Parameters<typeof Button>[0] => ({
    disabled: isDisabled,
    'aria-disabled': !acceptsInput,
    onClick: () => sendAnswer(answer),
  });

  if (hasFullAccess && (questions.length > 1 || questions[0]?.is_multiple))
    return <QuestionList questions={questions} isDisabled={isDisabled || !acceptsInput} onAnswer={sendAnswer} />;
  const isPermission = kind === 'permission';
  const command = call?.subject && `${call.name}: ${call.subject}`;
  const summary = request?.text || item.message || 'The pane is waiting for input.';
  // An adapter may shorten the command in the request's text, or add the agent's reason to it.
  const text = questions[0]?.text ?? (command && command.length > summary.length ? command : summary);
  const choiceButtons = choices.length > 0 && (
    <div className="choices">
      {choices.map((choice) => (
        <Button
          key={choice}
          className="choice"
          {...getButtonProps({ type: 'text', text: choice, matchesChoices: true })}
        >
          {sanitizeLine(choice)}
        </Button>
      ))}
    </div>
  );
  return (
    <div className="stack">
      <pre className={isPermission ? 'code-block' : 'request-text'} tabIndex={isPermission ? 0 : undefined}>
        {sanitizeLines(text)}
      </pre>
      {isPermission && call && <ToolCallDetails call={call} />}
      {hasFullAccess && kind !== 'auth' && (
        <>
          {!isPermission && choiceButtons}
          <div className="request-actions">
            {isPermission && (
              <>
                <Button variant="primary" icon={Check} aria-keyshortcuts="y" {...getButtonProps({ type: 'approve' })}>
                  Approve
                </Button>
                <Button icon={X} aria-keyshortcuts="n" {...getButtonProps({ type: 'deny' })}>
                  Deny
                </Button>
              </>
            )}
            <ReplyField
              // A program that is not a built-in agent gets the text unchanged, which need not deny anything.
              label={isPermission && (request || choices.length > 0) ? 'Deny with a reason' : 'Write an answer'}
              isDisabled={isDisabled || !acceptsInput}
              onSubmit={(reply) => sendAnswer({ type: 'text', text: reply })}
            />
          </div>
          {isPermission && choiceButtons && (
            <details>
              <summary>The agent’s choices</summary>
              {choiceButtons}
            </details>
          )}
        </>
      )}
    </div>
  );
}
