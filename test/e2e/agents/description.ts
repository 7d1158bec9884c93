import type { PaneDocument } from '#protocol/views';
import type { TestHost } from '../../support/test-host.ts';

/** Features that an agent may lack, or for which it emits no signal. All other features are tested for every agent. */
export type OptionalFeature =
  | 'start-up dialog'
  | 'permission'
  | 'question'
  | 'tool'
  | 'repeated failure'
  | 'context alert'
  | 'retry alert'
  | 'server error'
  | 'typed by hand'
  | 'own hooks';

/** The reason why a feature cannot be tested. The feature is reported as a skipped test. */
type FeatureGap = { noSuchThing: string } | { noSignal: string };

type StatusSource = NonNullable<PaneDocument['source']>;

/** The parameters of the shared agent tests for one agent. */
export interface AgentDescription {
  name: string;
  /** The expected status source for turns, for permission prompts and for the startup dialog. */
  sources: { turn: StatusSource; prompt?: StatusSource; startUp?: StatusSource };
  /** The name of the agent's shell tool, which precedes the command in the pane's `tool` field. */
  shellTool: string;
  /** In tokens, for the model that the tests configure. */
  contextWindow: number;
  /** Key names for `tmux send-keys`. */
  interruptKeys: string[];
  quitCommand: string;
  /**
   * Set if fleet can answer a dialog with several questions: the last answer either submits them or opens a review
   * step.
   */
  afterSeveralQuestions?: 'submit' | 'review';
  /** Set if the agent's question dialog is a text field without choices. */
  isQuestionFreeText?: true;
  /** The inbox message of the trust dialog. Defaults to "trust this folder". */
  trustMessage?: string;
  /** Arguments before the prompt when the agent is started from a shell. */
  shellLaunchArgs?: string[];
  /** The expected pane fields after an HTTP 401. Defaults to an error whose message contains "401". */
  failedLogin?: Partial<Record<keyof PaneDocument, unknown>>;
  /** The expected error message after an HTTP 500. Defaults to /500/. */
  serverError?: RegExp;
  /**
   * Configures the agent to run `sh …` without a prompt, to prompt for `touch`, and not to retry failed API requests.
   */
  prepare?(host: TestHost): void;
  /** Called after `prepare`. Makes the agent retry failed API requests for at least 30 s. */
  enableRetries?(host: TestHost): void;
  /**
   * Called after `prepare`. Adds a user hook that runs `command` in each turn, and returns the paths of the changed
   * settings files.
   */
  addUserHook?(host: TestHost, command: string): string[];
  gaps?: Partial<Record<OptionalFeature, FeatureGap>>;
}
