export type BlockKind = 'permission' | 'question' | 'auth';

/** The state parsed from an agent's title or screen. It is the fallback for the agent's own status reports. */
export type ScreenState = { source: 'title' | 'screen' } &
  /** `choices` holds the labels that an answer can select. `kind` is absent if fleet does not recognize the dialog. */
  (
    | { shows: 'dialog'; kind?: BlockKind; message: string; choices?: string[] }
    /**
     * `retrying` is set while an indicator shows that a model request failed and will be retried. `tool` is the running
     * tool, for an agent whose transcript records a tool only after it ends.
     */
    | { shows: 'working'; retrying?: string; tool?: string }
    /** The agent is at its input box. `lastTurn` is set if the screen shows that the turn did not finish. */
    | { shows: 'ready'; lastTurn?: 'cancelled' | 'failed'; message?: string }
  );

export type DialogState = Extract<ScreenState, { shows: 'dialog' }>;
