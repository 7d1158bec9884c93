import type { Language } from './language.ts';
import { GO } from './go.ts';
import { JAVA } from './java.ts';
import { JAVASCRIPT } from './javascript.ts';
import { PYTHON } from './python.ts';
import { RUST } from './rust.ts';
import { SHELL } from './shell.ts';

const LANGUAGES = [JAVASCRIPT, PYTHON, GO, RUST, JAVA, SHELL];

export function detectLanguage(path: string, content = ''): Language | undefined {
  return LANGUAGES.find(({ files }) => files.test(path)) ?? (/^#!.*\b(ba|da|z)?sh\b/.test(content) ? SHELL : undefined);
}

export function isTestFile(path: string, content?: string): boolean {
  return detectLanguage(path, content)?.testFiles.test(path) ?? false;
}
