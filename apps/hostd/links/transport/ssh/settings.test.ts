import { userInfo } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseSettings } from './settings.ts';

const parse = (lines, env = {}) => parseSettings(lines.join('\n'), { destination: 'box' }, env);

test('expands, exactly once, the tokens that ssh leaves unexpanded', () => {
  const settings = parse(
    [
      'user %h',
      'hostname box.test',
      'port 2222',
      'identityfile ~/my keys/%r@%h:%p %%p',
      'identityfile ${KEYS}/%n',
      'identityagent $AGENT',
      'globalknownhostsfile /etc/%h ~/known',
    ],
    { KEYS: '/keys', AGENT: '/agent' },
  );
  const { homedir } = userInfo();
  expect(settings).toMatchObject({
    identityFiles: [`${homedir}/my keys/%h@box.test:2222 %p`, '/keys/box'],
    agentSocket: '/agent',
    globalKnownHostsFiles: ['/etc/%h', `${homedir}/known`],
  });
});

test('splits a list of paths that contain spaces', () => {
  const path = fc.stringMatching(/^(\/[a-z%é~ ]{0,6}[a-z]){1,3}$/);
  fc.assert(
    fc.property(fc.array(path, { minLength: 1 }), (paths) => {
      expect(parse([`userknownhostsfile ${paths.join(' ')}`]).userKnownHostsFiles).toEqual(paths);
    }),
    { seed: 1 },
  );
});
