import type { AgentEvent } from '#protocol/conversation';
import { appServerProtocol, type AppServerState, createAppServerState } from './codex-app-server.ts';
import type { ProtocolContext } from './headless-protocol.ts';

/** Runs the protocol without a process, and records its effects. The id of its thread is `main`. */
export class AppServerSession {
  readonly written: { id?: number; method?: string; params?: object; result?: object }[] = [];
  readonly events: AgentEvent[] = [];
  readonly rejections: string[] = [];
  private readonly context: ProtocolContext<AppServerState>;

  private constructor(state: AppServerState) {
    let counter = 0;
    this.context = {
      state,
      now: 0,
      createId: () => `id-${++counter}`,
      write: (record) => void this.written.push(JSON.parse(JSON.stringify(record))),
      emit: (...events) => void this.events.push(...events),
      markReady: () => {},
      fail: (reason) => void this.rejections.push(reason),
      defer: () => ++counter,
      resolve: () => {},
      reject: (_operation, message) => void this.rejections.push(message),
    };
  }

  /** Completes the handshake. */
  static open(state = createAppServerState('thread/start', {})): AppServerSession {
    const session = new AppServerSession(state);
    appServerProtocol.start(session.context);
    session.receive({ id: 1, result: {} });
    session.receive({ id: 2, result: { thread: { id: 'main' }, model: 'large' } });
    return session;
  }

  /** Also starts a turn with the id `turn`. */
  static openTurn(): AppServerSession {
    const session = AppServerSession.open();
    session.runOperation('prompt', 'go');
    session.notify('turn/started', { turn: { id: 'turn', status: 'inProgress' } });
    return session;
  }

  receive(record: object): void {
    appServerProtocol.onRecord(this.context, record);
  }

  notify(method: string, params: object): void {
    this.receive({ method, params: { threadId: 'main', ...params } });
  }

  /** Returns the event that the request causes. */
  request(method: string, id: number, params: object): AgentEvent | undefined {
    this.receive({ method, id, params: { threadId: 'main', ...params } });
    return this.events.at(-1);
  }

  runOperation(name: keyof typeof appServerProtocol.operations, ...args: unknown[]): unknown {
    const operation = appServerProtocol.operations[name] as (...parameters: unknown[]) => unknown;
    return operation(this.context, ...args);
  }
}
