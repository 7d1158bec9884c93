import type { Agent, ApprovalFlag } from './agent.ts';
import { appServerProtocol, createAppServerState } from './codex-app-server.ts';
import { createRolloutParser, parseUsageRecord } from './codex-events.ts';
import { buildAppServerFlags, buildTuiLaunch } from './codex-flags.ts';
import {
  createSubagentFinder,
  findCodexConversation,
  findOpenRollout,
  findOpenRolloutById,
  readConversationId,
} from './codex-rollouts.ts';
import { planCodexAnswer, readCodexScreen } from './codex-screen.ts';
import { defineAgent, type ToolVariables } from './define-agent.ts';
import { PluginAdapter } from './plugin-adapter.ts';
import { readCodexPromptBox } from './prompt-box.ts';

const TOOL_VARIABLES: ToolVariables = {
  marker: 'CODEX_THREAD_ID',
  inTools:
    /^CODEX_(CI|SESSION_ID|TOOL_CALL_ID|VERSION|PERMISSION_PROFILE|SANDBOX(_NETWORK_DISABLED)?|MANAGED_(BY_\w+|PACKAGE_ROOT))$/,
  overrides: {
    CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS: '1',
    NO_COLOR: '1',
    COLORTERM: '',
    LC_ALL: 'C.UTF-8',
    LC_CTYPE: 'C.UTF-8',
    PAGER: 'cat',
    GIT_PAGER: 'cat',
    GH_PAGER: 'cat',
  },
};

const PRESETS = ['--approve-for-me', '--dangerously-bypass-approvals-and-sandbox', '--yolo'];
/** The sandbox stays enabled: with `never`, a forbidden operation fails without a prompt. */
const createApprovalFlags = (approvalPolicy: string): ApprovalFlag[] => [
  { args: ['--sandbox', 'workspace-write'], conflictingFlags: ['-s', ...PRESETS] },
  { args: ['--ask-for-approval', approvalPolicy], conflictingFlags: ['-a', ...PRESETS] },
];

export const codex: Agent = defineAgent({
  name: 'codex',
  app: 'codex',
  install: 'npm install -g @openai/codex',
  toolVariables: TOOL_VARIABLES,
  approval: { edits: createApprovalFlags('on-request'), all: createApprovalFlags('never') },
  async start(request, prompt) {
    const launch = await buildTuiLaunch(request);
    return { ...launch, args: [...launch.args, '--', prompt] };
  },
  async resume(request, startedAt, prompt) {
    const launch = await buildTuiLaunch(request);
    if (request.evidence?.isEmpty) return launch;
    const id = await findCodexConversation(request, startedAt, prompt);
    return id === undefined ? undefined : { ...launch, args: ['resume', ...launch.args, '--', id] };
  },
  readScreen: readCodexScreen,
  readPromptBox: readCodexPromptBox,
  planAnswer: planCodexAnswer,
  steersByKeys: true,
  slashCommands: { compact: '/compact', model: '/model' },
  createAdapter(context, startedAt, _prompt, host) {
    const findSubagents = createSubagentFinder(context.env, startedAt);
    const proxyAdapter = new PluginAdapter(host);
    return {
      get channel() {
        return proxyAdapter.channel;
      },
      onConnection: (connection) => proxyAdapter.onConnection(connection),
      onChannelEvent: (event) => proxyAdapter.onChannelEvent(event),
      async findTranscript(evidence, pid) {
        if (pid === undefined) return undefined;
        // A separate server keeps the files of earlier conversations open, so only its proxy knows the current one.
        const hasProxy = (): boolean => host.getStatus().pluginPid !== undefined;
        const path = await (hasProxy()
          ? findOpenRolloutById(context.env, pid, evidence.id)
          : findOpenRollout({ ...context, evidence }, pid));
        for (const subagentPath of path ? await findSubagents(path) : [])
          host.tailFile(subagentPath, (record) => parseUsageRecord(record, startedAt));
        if (hasProxy()) {
          const { conversationId, isConversationEmpty } = host.getStatus();
          return !isConversationEmpty && conversationId && path?.includes(conversationId) ? path : undefined;
        }
        // After a headless run, the pane's conversation is identified by its id, which must not become stale.
        if (path && evidence.id && !path.includes(evidence.id))
          host.emit([{ type: 'conversation', id: await readConversationId(path) }]);
        return path;
      },
      needsRunningProcess: true,
      onTranscript: createRolloutParser(startedAt),
    };
  },
  headless: {
    ...appServerProtocol,
    async launch(request, resume) {
      const { args, threadParams, isTrusted } = await buildAppServerFlags(request);
      const isEmpty = resume !== undefined && request.evidence?.isEmpty === true;
      const threadId =
        resume && !isEmpty ? await findCodexConversation(request, resume.startedAt, resume.prompt) : undefined;
      // With a `cwd`, `thread/start` can write trust to the user's config. Without it, Codex uses that of its process.
      const state = threadId
        ? createAppServerState('thread/resume', { ...threadParams, threadId, cwd: request.cwd, excludeTurns: true })
        : createAppServerState('thread/start', threadParams);
      return { args, state, isTrusted, continuesConversation: isEmpty || threadId !== undefined };
    },
  },
  homeVariables: ['CODEX_HOME'],
});
