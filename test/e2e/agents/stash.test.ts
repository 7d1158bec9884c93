import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TestHost } from '../../support/test-host.ts';
import { installRealAgents, startTestModel } from '../../support/real-agents.ts';
import { addSettings } from './fixture.ts';

const FLAGS: Record<string, string[]> = {
  claude: [],
  codex: ['--approve', 'all'],
  gemini: ['--approve', 'all'],
};

const SCRIPT = `git branch -D wip 2> branch.txt; /usr/bin/git branch -D wip 2>> branch.txt
git stash pop 2> stash.txt
`;

test.for(Object.keys(FLAGS))("%s's shell cannot change the user's stash or branches", async (agent) => {
  const host = new TestHost();
  installRealAgents(host, await startTestModel(), [host.createRepository({ 'README.md': '', 'try.sh': SCRIPT })]);
  // Claude Code rejects `--approve all` when it runs as root.
  addSettings(host, '.claude/settings.json', { permissions: { allow: ['Bash(sh:*)'] } });
  host.writeFile('home/.bash_profile', `PATH='${host.bin}':/usr/bin:/bin\n`);
  host.writeFile('home/my project/README.md', 'mine\n');
  host.runGit('stash');
  host.runGit('branch', 'wip');
  const prompt = 'RUN<<sh try.sh>>';
  await host.runOrThrow('fan', prompt, '--name', 'job', '--agents', agent, ...FLAGS[agent]!);
  const stashOutputPath = join((await host.getPane(`job/${agent}`)).cwd, 'stash.txt');
  await expect
    .poll(() => readFileSync(stashOutputPath, 'utf8'))
    .toMatch(/No stash entries found|this worktree's stash is read-only/);
  expect(host.runGit('stash', 'list')).toContain('WIP on main');
  // Codex's sandbox makes the git directory read-only, so git fails before it runs the hook.
  const rejectionPattern =
    agent === 'codex' ? /fleet: refs\/heads\/wip|^error: .*Read-only/gm : /fleet: refs\/heads\/wip/g;
  expect(readFileSync(join(stashOutputPath, '../branch.txt'), 'utf8').match(rejectionPattern)).toHaveLength(2);
  expect(host.runGit('branch', '--list', 'wip')).toContain('wip');
});
