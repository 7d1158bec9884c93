// The part of Pi's ExtensionAPI, from @earendil-works/pi-coding-agent, that the extension uses.
import type { PiEntry, PiEvent, PiModel } from '../pi-records.ts';

export interface DialogOptions {
  signal?: AbortSignal;
}

export interface UserInterface {
  select(title: string, options: string[], dialogOptions?: DialogOptions): Promise<string | undefined>;
  confirm(title: string, message: string, dialogOptions?: DialogOptions): Promise<boolean>;
  input(title: string, placeholder?: string, dialogOptions?: DialogOptions): Promise<string | undefined>;
  setStatus(key: string, text: string): void;
  getEditorText(): string;
  setEditorText(text: string): void;
}

export interface Context {
  mode: string;
  ui: UserInterface;
  sessionManager: {
    getSessionId(): string;
    getSessionFile(): string | undefined;
    getLeafId(): string | null;
    getEntries(): PiEntry[];
  };
  modelRegistry: { getAvailable(): PiModel[] };
  signal?: AbortSignal;
  model?: PiModel;
  abort(): void;
  compact(options: { customInstructions?: string; onComplete(): void; onError(error: Error): void }): void;
}

export interface CommandContext extends Context {
  fork(entryId: string): Promise<{ cancelled: boolean }>;
  navigateTree(entryId: string): Promise<{ cancelled: boolean }>;
  switchSession(path: string): Promise<{ cancelled: boolean }>;
}

type Events = { [Event in PiEvent as Event['type']]: Event } & {
  session_start: { reason: string };
  session_shutdown: { reason: string };
  after_provider_response: { status: number; headers: Record<string, string> };
  session_compact: unknown;
  session_tree: unknown;
  ui_prompt_start: unknown;
  agent_start: unknown;
  agent_end: unknown;
};

export interface Pi {
  on<Name extends keyof Events>(name: Name, handler: (event: Events[Name], context: Context) => unknown): void;
  /** Older releases have no MCP. */
  registerMcpServer?(name: string, server: { command: string; args: string[]; exposure: 'direct' }): void;
  registerCommand(
    name: string,
    command: { description: string; handler(args: string, context: CommandContext): Promise<void> },
  ): void;
  sendUserMessage(text: string, options: { deliverAs?: 'steer' | 'followUp'; expandPromptTemplates?: boolean }): void;
  appendEntry(customType: string): void;
  setModel(model: PiModel): Promise<boolean>;
  getThinkingLevel(): string;
  setThinkingLevel(level: string): void;
}
