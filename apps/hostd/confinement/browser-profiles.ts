import { statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Environment } from '#protocol/environment';
import { tryCall } from '../system/try-call.ts';
import { findRealPaths, selectOutermost } from './paths.ts';

/** Relative to XDG_CONFIG_HOME. */
const CONFIG_PROFILES = [
  ...['', '-beta', '-unstable', '-canary'].map((channel) => `google-chrome${channel}`),
  ...['', '-beta', '-dev'].map((channel) => `microsoft-edge${channel}`),
  'BraveSoftware',
  'chromium',
  'librewolf',
  'mozilla',
  'opera',
  'vivaldi',
];
const FLATPAK_IDS = [
  'app.zen_browser.zen',
  'com.brave.Browser',
  'com.google.Chrome',
  'com.microsoft.Edge',
  'com.opera.Opera',
  'com.vivaldi.Vivaldi',
  'io.gitlab.librewolf-community',
  'org.chromium.Chromium',
  'org.gnome.Epiphany',
  'org.mozilla.firefox',
];
/** Relative to XDG_CACHE_HOME. A script that a pane writes to the HTTP cache would run in the page, with its token. */
const CACHES = [...CONFIG_PROFILES, 'epiphany', 'qutebrowser', 'zen'];
/** Relative to the home directory. */
const HOME_PROFILES = [
  '.librewolf',
  '.local/share/epiphany',
  '.local/share/qutebrowser',
  '.mozilla',
  '.zen',
  ...CONFIG_PROFILES.map((name) => `.config/${name}`),
  ...CACHES.map((name) => `.cache/${name}`),
  ...['brave', 'chromium', 'firefox', 'opera', 'vivaldi'].map((name) => `snap/${name}`),
  ...FLATPAK_IDS.map((id) => `.var/app/${id}`),
];

const joinEach = (directory: string | undefined, names: string[]): string[] =>
  directory && isAbsolute(directory) ? names.map((name) => join(directory, name)) : [];

/** Returns the real paths of the user's browser profiles, which hold the token of a browser that `fleet web` paired. */
export function findBrowserProfiles(callerEnv: Environment): string[] {
  const paths = [callerEnv, process.env].flatMap((env) => [
    ...joinEach(env.HOME, HOME_PROFILES),
    ...joinEach(env.XDG_CONFIG_HOME, CONFIG_PROFILES),
    ...joinEach(env.XDG_CACHE_HOME, CACHES),
  ]);
  const directories = [...new Set(paths)].filter((path) =>
    tryCall(() => statSync(path, { throwIfNoEntry: false }))?.isDirectory(),
  );
  return selectOutermost(findRealPaths(directories));
}
