import { describe, expect, test, vi } from 'vitest';
import { Git } from './git.ts';
import { createCheckout, createSandbox } from './sandbox.fixture.ts';

describe.each(['run', 'readShortText'] as const)('%s', (method) => {
  test('a non-zero exit code with empty stderr is an error', async () => {
    const { path, env } = createCheckout();
    await expect(Git.inDirectory(path, env)[method](['config', 'no.such'])).rejects.toMatchObject({
      code: 'git',
      message: expect.stringContaining('exit 1'),
    });
  });

  test.each([
    ['kill -KILL $$', 'git', 'it was killed'],
    ['echo "error: unknown option" >&2; exit 129', 'git', 'too old'],
    ['echo "fatal: No space left on device" >&2; exit 128', 'storage', 'No space'],
  ])('reports a git process that exits with `%s`', async (script, code, text) => {
    const home = createSandbox().writeFiles({ git: `#!/bin/sh\n${script}` }, 0o755);
    await expect(Git.inDirectory(home.path, { PATH: home.path })[method](['add'])).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text),
    });
  });

  test('a command that exits without reading its input is reported by its exit code', async () => {
    const home = createSandbox().writeFiles({ git: '#!/bin/sh\nexit 3' }, 0o755);
    const [git, input] = [Git.inDirectory(home.path, { PATH: home.path }), Buffer.alloc(4 * 1024 * 1024)];
    await expect(method === 'run' ? git.run(['add'], { input }) : git.readShortText(['add'], input)).rejects.toThrow(
      'exit 3',
    );
  });

  test('an argument that cannot be passed to a process is a git error', async () => {
    const { path, env } = createCheckout();
    await expect(Git.inDirectory(path, env)[method](['rev-parse', 'a\0b'])).rejects.toMatchObject({ code: 'git' });
  });

  test('a missing git is reported', async () => {
    const { path } = createSandbox();
    await expect(Git.inDirectory(path, { PATH: path })[method](['version'])).rejects.toThrow('git is not installed');
  });

  test('git gets the settings and the environment', async () => {
    const home = createSandbox().writeFiles({ git: '#!/bin/sh\necho "$LC_ALL ${GIT_DIR-unset} $*"' }, 0o755);
    const git = Git.inDirectory(home.path, { PATH: home.path, GIT_DIR: '/other' }).withConfig({ 'a.b': 'c' });
    expect(String(await git[method](['version']))).toMatch(
      /^C unset -c core.hooksPath=\/dev\/null .* -c a.b=c version$/m,
    );
  });
});

test('a command without output does not wait for a timer', async () => {
  const { path, env } = createCheckout();
  const timers = vi.spyOn(globalThis, 'setTimeout');
  await Git.inDirectory(path, env).run(['update-ref', 'refs/heads/quiet', 'HEAD']);
  expect(timers).not.toHaveBeenCalled();
  timers.mockRestore();
});

test('output that is written after git has exited is captured', async () => {
  const script = '#!/bin/sh\n(while kill -0 $$; do :; done 2>/dev/null; echo out; echo err >&2) &\nexit 1';
  const home = createSandbox().writeFiles({ git: script }, 0o755);
  const { stdout, stderr } = await Git.inDirectory(home.path, { PATH: home.path }).runAllowingCodes(['add'], [1]);
  expect([stdout.toString(), stderr]).toEqual(['out\n', 'err\n']);
});

test('readShortText returns output that arrives after git has exited, without the 50 ms wait', async () => {
  const script = '#!/bin/sh\n(while kill -0 $$; do :; done 2>/dev/null; echo out) &';
  const home = createSandbox().writeFiles({ git: script }, 0o755);
  const timers = vi.spyOn(globalThis, 'setTimeout');
  expect(await Git.inDirectory(home.path, { PATH: home.path }).readShortText(['rev-parse'])).toBe('out');
  expect(timers).not.toHaveBeenCalledWith(expect.any(Function), 50);
  timers.mockRestore();
});
