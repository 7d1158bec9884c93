// The part of OpenCode's TuiPluginApi, from @opencode-ai/plugin/tui, that the plugin uses.

interface Request {
  id: string;
  sessionID: string;
}

export interface Permission extends Request {
  permission: string;
  patterns: string[];
  metadata: { command?: string };
}

export interface Question extends Request {
  questions: { question: string; options: { label: string }[]; multiple?: boolean }[];
}

export interface ToolPart {
  type: 'tool';
  callID: string;
  tool: string;
  state: {
    status: 'pending' | 'running' | 'completed' | 'error';
    input: { filePath?: string };
    output?: string;
    error?: string;
    /** `exit` is null for a command that was killed. `diff` is the unified diff of an edit. */
    metadata?: { exit?: number | null; diff?: unknown };
  };
}

export interface TextPart {
  type: 'text' | 'reasoning';
  text: string;
  /** Set for text that OpenCode adds to a prompt. */
  synthetic?: boolean;
  time?: { end?: number };
}

export interface StepFinishPart {
  type: 'step-finish';
  cost: number;
  /** The five counts are disjoint. */
  tokens: { input: number; output: number; reasoning: number; cache: { read: number; write: number } };
}

export interface PartIds {
  id: string;
  sessionID: string;
  messageID: string;
}

export type Part = PartIds & (ToolPart | TextPart | StepFinishPart | { type: 'step-start' });

interface ModelReference {
  providerID: string;
  modelID: string;
}

export interface UserMessage {
  role: 'user';
  agent: string;
  model: ModelReference & { variant?: string };
}

/** `summary` marks the message of a compaction. */
export type Message = { id: string; time: { created: number } } & (
  UserMessage | ({ role: 'assistant'; summary?: boolean } & ModelReference)
);

export interface Events {
  /** `next` is the time of the retry, in ms. `action` is set for the limits of OpenCode's own plans. */
  'session.status': {
    sessionID: string;
    status: { type: 'busy' | 'idle' | 'retry'; message?: string; next?: number; action?: { reason: string } };
  };
  'session.error': {
    sessionID?: string;
    error?: {
      name: string;
      data?: { message?: string; responseHeaders?: Record<string, string>; responseBody?: string };
    };
  };
  'permission.asked': Permission;
  'permission.replied': { sessionID: string; requestID: string; reply: 'once' | 'always' | 'reject' };
  'question.asked': Question;
  'question.replied': { sessionID: string; requestID: string };
  'question.rejected': { sessionID: string; requestID: string };
  'message.part.updated': { part: Part };
  'message.part.delta': { sessionID: string; messageID: string; partID: string; delta: string };
}

/** A failed call resolves with `error`. */
export type ApiResult = Promise<{ error?: { message?: string; data?: { message?: string } }; response?: Response }>;

interface PromptRequest {
  sessionID: string;
  agent: string;
  model: ModelReference;
  variant?: string;
  noReply?: boolean;
  parts: { type: 'text'; text: string }[];
}

export interface OpenCode {
  event: { on<Name extends keyof Events>(name: Name, handler: (event: { properties: Events[Name] }) => void): void };
  /** The state that the screen is rendered from. It already reflects an event when a plugin receives that event. */
  state: {
    provider: { id: string; models: Record<string, { limit: { context: number } }> }[];
    session: {
      get(id: string): { parentID?: string; time: { created: number } } | undefined;
      messages(id: string): Message[];
      permission(id: string): Permission[];
      question(id: string): Question[];
    };
    part(messageID: string): Part[];
  };
  /** `params` is set for the route `session`. */
  route: {
    current: { name: string; params?: { sessionID?: string } };
    navigate(name: 'home' | 'session', params?: { sessionID: string }): void;
  };
  lifecycle: { onDispose(handler: () => Promise<void>): void };
  /** Calls the server in the same process, without a port. */
  client: {
    permission: { reply(request: { requestID: string; reply: 'once' | 'always' | 'reject' }): ApiResult };
    question: {
      reply(request: { requestID: string; answers: string[][] }): ApiResult;
      reject(request: { requestID: string }): ApiResult;
    };
    session: {
      abort(request: { sessionID: string }): ApiResult;
      prompt(request: PromptRequest): ApiResult;
      promptAsync(request: PromptRequest): ApiResult;
      summarize(request: { sessionID: string } & ModelReference): ApiResult;
    };
    tui: { appendPrompt(request: { text: string }): ApiResult; submitPrompt(): ApiResult };
  };
}
