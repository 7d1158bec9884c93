import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify as toToml } from 'smol-toml';
import { shellQuote } from '#protocol/text';

const PINNED_MODULES = fileURLToPath(new URL('../agent-clis/node_modules', import.meta.url));
/** `npm run test:latest-agents` sets the variable to its installation of the newest releases. */
export const AGENT_MODULES = process.env.FLEET_TEST_AGENT_MODULES ?? PINNED_MODULES;

/** Where `npm test` installs a Node for Pi, if the running one is too old for it. */
const NEWER_NODE = join(PINNED_MODULES, '.node/bin/node');

/** The `node_modules` directory that holds the agents, and the Node that runs them. */
export interface AgentRuntime {
  modules: string;
  node: string;
}

const getAgentCommands = ({ modules, node }: AgentRuntime) => ({
  // Without its install script, Claude Code's `bin` entry is only a placeholder.
  claude: [join(modules, `@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`)],
  codex: [node, join(modules, '@openai/codex/bin/codex.js')],
  gemini: [node, join(modules, '@google/gemini-cli/bundle/gemini.js')],
  opencode: [join(modules, `opencode-${process.platform}-${process.arch}/bin/opencode`)],
  pi: [existsSync(NEWER_NODE) ? NEWER_NODE : node, join(modules, '@earendil-works/pi-coding-agent/dist/bundle/cli.js')],
});

/**
 * The CLIs also try to connect to their vendors' hosts. /proc/net describes the network namespace of the reading
 * process.
 */
const REQUIRE_LOOPBACK_ONLY = `if [ "$(sed -n 's/^ *\\([^:]*\\):.*/\\1/p' /proc/net/dev)" != lo ]; then
  echo "The real agents run only where loopback is the only network: use npm test, or unshare -n." >&2
  exit 1
fi`;

export interface AgentInstallation {
  /** The directory with a launcher script for each agent. */
  binDir: string;
  /** The variables that the agents need besides HOME, PATH, TERM, LANG, SHELL and TMPDIR. */
  env: Record<string, string>;
}

/** Configures the pinned agent CLIs in a temporary home directory, with the mock model as their API. */
export function installAgents(options: {
  home: string;
  modelUrl: string;
  /** Repositories to mark as trusted. */
  trust: string[];
  runtime?: AgentRuntime;
}): AgentInstallation {
  const { home, modelUrl, trust, runtime = { modules: AGENT_MODULES, node: process.execPath } } = options;
  execFileSync('/bin/sh', ['-c', REQUIRE_LOOPBACK_ONLY], { stdio: 'pipe' });

  const mapTrustedPaths = <T>(entry: T) => Object.fromEntries(trust.map((repository) => [repository, entry]));
  const writeFile = (path: string, text: string, mode = 0o600) => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode });
  };
  const writeJson = (path: string, value: unknown) => writeFile(join(home, path), JSON.stringify(value));

  writeJson('.claude.json', {
    hasCompletedOnboarding: true,
    // Otherwise Claude Code offers auto mode after the first turn.
    hasSeenAutoDefaultNudge: true,
    projects: mapTrustedPaths({ hasTrustDialogAccepted: true }),
  });
  // Auto mode needs a safety check that the mock does not implement.
  writeJson('.claude/settings.json', { permissions: { defaultMode: 'default' } });

  writeFile(
    join(home, '.codex/config.toml'),
    toToml({
      // The default model declares its tools in a format that the mock does not parse.
      model: 'mock-model',
      model_provider: 'mock',
      model_context_window: 200_000,
      check_for_update_on_startup: false,
      analytics: { enabled: false },
      features: { plugins: false, default_mode_request_user_input: true },
      suppress_unstable_features_warning: true,
      model_providers: {
        mock: {
          name: 'mock',
          base_url: `${modelUrl}/v1`,
          env_key: 'MOCK_API_KEY',
          wire_api: 'responses',
          request_max_retries: 0,
          stream_max_retries: 0,
        },
      },
      projects: mapTrustedPaths({ trust_level: 'trusted' }),
    }),
  );

  writeJson('.gemini/settings.json', {
    security: { auth: { selectedType: 'gemini-api-key' } },
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    privacy: { usageStatisticsEnabled: false },
    model: { name: 'gemini-2.5-pro' },
  });
  writeJson('.gemini/trustedFolders.json', mapTrustedPaths('TRUST_FOLDER'));

  writeJson('.config/opencode/opencode.json', {
    model: 'mock/mock-model',
    // Without this, OpenCode falls back to its vendor's free models.
    enabled_providers: ['mock'],
    provider: {
      mock: {
        npm: '@ai-sdk/anthropic',
        options: { baseURL: `${modelUrl}/v1`, apiKey: 'dummy' },
        models: { 'mock-model': { limit: { context: 200_000, output: 8_000 } } },
      },
    },
    permission: { bash: 'ask', edit: 'ask' },
    autoupdate: false,
  });

  writeJson('.pi/agent/models.json', {
    providers: {
      mock: {
        api: 'anthropic-messages',
        baseUrl: modelUrl,
        apiKey: 'dummy',
        models: [{ id: 'mock-model', contextWindow: 200_000 }],
      },
    },
  });
  writeJson('.pi/agent/settings.json', { defaultProvider: 'mock', defaultModel: 'mock-model' });
  writeJson('.pi/agent/trust.json', mapTrustedPaths(true));

  const binDir = join(home, 'agent-bin');
  for (const [name, command] of Object.entries(getAgentCommands(runtime))) {
    const launcher = `#!/bin/sh\n${REQUIRE_LOOPBACK_ONLY}\nexec ${command.map(shellQuote).join(' ')} "$@"\n`;
    writeFile(join(binDir, name), launcher, 0o700);
  }

  return {
    binDir,
    env: {
      ANTHROPIC_BASE_URL: modelUrl,
      // ANTHROPIC_API_KEY would open a dialog.
      ANTHROPIC_AUTH_TOKEN: 'dummy',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      CLAUDE_CODE_MAX_RETRIES: '1',
      MOCK_API_KEY: 'dummy',
      GOOGLE_GEMINI_BASE_URL: modelUrl,
      GEMINI_API_KEY: 'dummy',
      OPENCODE_DISABLE_MODELS_FETCH: '1',
      PI_OFFLINE: '1',
    },
  };
}
