import { isTestFile, detectLanguage } from './languages/detect-language.ts';
import { SHELL } from './languages/shell.ts';

export interface CheckCommand {
  /** A shell command line. */
  command: string;
  /** The working directory, relative to the repository root. */
  directory: string;
  /** The setup command, which runs before the check in the repository root. */
  setup?: string;
}

/** The files, scripts and test selectors that a check depends on in the base commit. */
export interface CheckDependencies {
  /** Scripts that the check runs and settings files that it names. They need not exist. */
  files: Set<string>;
  /** The scripts or targets that the check runs, by the path of their package.json or Makefile. */
  entries: Map<string, Set<string>>;
  /** Every operand as a path from the repository root. Some are the files, directories or globs of the tests to run. */
  paths: Set<string>;
  /** The lower-case words with which the check selects tests by name. */
  filters: Set<string>;
}

/** Limits the recursion through scripts that call each other. A check rarely has more files. */
const MAX_FILES_READ = 40;
const WRAPPER =
  /^(?:\w+=.*|env|exec|time|timeout|nice|command|npx|bunx|xvfb-run|cross-env|if|then|else|do|while|until|!|\d+[smh]?|uv|poetry|pipenv|run|-.*)$/;
const INTERPRETER = /^(?:(?:ba|da|z)?sh|source|\.|node|tsx|ts-node|deno|bun|python[\d.]*|ruby|perl|java)$/;
const SETTINGS_FLAG = /^(?:-c|-f|-r|--config|--require|--import|--rcfile|--settings)$/;
const FILTER_FLAG = /^(?:-k|-t|-g|-run|--grep|--filter|--tests|--testNamePattern|--test-name-pattern)$/;
/** A program in PRODUCT_PATH that a script in TEST_DIRECTORY runs is the code under test, not part of the check. */
const TEST_DIRECTORY = /^(?:tests?|t)(?:\/|$)/;
const PRODUCT_PATH = /^(?:bin|src)\/(?!.*(?:test|spec|check))/;
const SCRIPT_ALIASES = new Map([
  ['t', 'test'],
  ['', 'install'],
  ['i', 'install'],
  ['ci', 'install'],
]);
export const MAKEFILE = /(?:^|\/)(?:GNUmakefile|[mM]akefile|[jJ]ustfile)$/;

function resolvePath(directory: string, path: string): string {
  const parts: string[] = [];
  for (const part of `${directory}/${path}`.split('/')) {
    if (part === '..') parts.pop();
    else if (part !== '' && part !== '.') parts.push(part);
  }
  return parts.join('/');
}

/** Splits a script into the words of each simple command. Only accurate enough to find file names. */
function splitCommands(script: string): string[][] {
  const plain = script
    .replace(/(^|\s)#.*/g, '')
    .replaceAll('\\\n', ' ')
    .replace(/\$\(dirname [^)]*\)/g, '$HERE');
  const splitWords = (line: string): string[] =>
    line
      .replace(/['"]/g, '')
      .replace(/(--[\w-]+)=/g, '$1 ')
      .split(/\s+/)
      .filter(Boolean);
  return plain.split(/[\n;&|()`]/).map(splitWords);
}

export function parsePackageScripts(packageJson: string | undefined): Record<string, unknown> {
  try {
    return { ...(JSON.parse(packageJson ?? '') as { scripts?: object }).scripts };
  } catch {
    return {};
  }
}

/** Returns the rule line of `target` followed by its recipe lines. */
export function findMakeRule(makefile: string, target: string): string[] {
  const lines = makefile.split('\n');
  const start = lines.findIndex(
    (line) => /^[^\s#=][^=]*:(?!=)/.test(line) && line.split(':')[0]?.split(/\s+/).includes(target),
  );
  if (start < 0) return [];
  const length = lines.slice(start + 1).findIndex((line) => /^[^\s#]/.test(line));
  return lines.slice(start, length < 0 ? undefined : start + 1 + length).filter((line) => !/^\s*(#|$)/.test(line));
}

function recordTestSelection(dependencies: CheckDependencies, [program, ...args]: string[], directory: string): void {
  for (const [index, word] of args.entries()) {
    const [path = '', ...ids] = word.split('::');
    const isFilter =
      FILTER_FLAG.test(args[index - 1] ?? '') ||
      /^-(?:Dtest|run)=/.test(word) ||
      (program === 'cargo' && index > 0 && !word.startsWith('-'));
    const names = isFilter ? word.replace(/^-\w+=/, '') : ids.join(' ');
    for (const filter of names.toLowerCase().match(/\w{3,}/g) ?? []) dependencies.filters.add(filter);
    // In `npm test` and `go test`, "test" is a subcommand and not a directory.
    const isSubcommand =
      word === 'test' && /^(?:npm|pnpm|yarn|bun|deno|go|cargo|make|mvn|gradlew?)$/.test(program ?? '');
    if (isFilter || isSubcommand || program === 'cd' || word.startsWith('-')) continue;
    dependencies.paths.add(resolvePath(directory, path.replace(/\.\.\.$/, '**')));
  }
}

/**
 * Follows the check's command through the scripts of the base commit. A file that it only reads, as `grep` does, is not
 * a dependency.
 */
export async function findCheckDependencies(
  check: CheckCommand,
  read: (path: string) => Promise<string | undefined>,
): Promise<CheckDependencies> {
  const dependencies: CheckDependencies = {
    files: new Set(),
    entries: new Map(),
    paths: new Set(),
    filters: new Set(),
  };
  let readCount = 0;
  const readWithinLimit = async (path: string): Promise<string | undefined> =>
    readCount++ < MAX_FILES_READ ? read(path) : undefined;
  const addEntry = (path: string, name: string): boolean => {
    const names = dependencies.entries.get(path) ?? new Set();
    dependencies.entries.set(path, names);
    return !names.has(name) && Boolean(names.add(name));
  };

  async function scanFile(word: string, directory: string, scriptDirectory: string): Promise<void> {
    const path = word.startsWith('$')
      ? resolvePath(scriptDirectory, word.replace(/^[^/]*/, ''))
      : resolvePath(directory, word);
    const isCodeUnderTest = TEST_DIRECTORY.test(scriptDirectory) && PRODUCT_PATH.test(path);
    if (word.startsWith('/') || dependencies.files.has(path) || isCodeUnderTest) return;
    dependencies.files.add(path);
    const content = isTestFile(path) && !SHELL.files.test(path) ? undefined : await readWithinLimit(path);
    if (content && detectLanguage(path, content) === SHELL)
      await scanShellScript(content, directory, resolvePath(path, '..'));
  }

  async function scanPackageScript(name: string, directory: string): Promise<void> {
    const path = resolvePath(directory, 'package.json');
    if (!addEntry(path, name)) return;
    const scripts = parsePackageScripts(await readWithinLimit(path));
    for (const each of [`pre${name}`, name, `post${name}`]) {
      addEntry(path, each);
      if (typeof scripts[each] === 'string') await scanShellScript(scripts[each], directory);
    }
  }

  async function scanMakeTarget(target: string | undefined, directory: string, file: string): Promise<void> {
    const path = resolvePath(directory, file);
    const makefile = (await readWithinLimit(path)) ?? '';
    const name = target ?? /^([\w-]+)\s*:(?!=)/m.exec(makefile)?.[1] ?? '';
    if (!addEntry(path, name)) return;
    const [head = '', ...recipe] = findMakeRule(makefile, name);
    for (const prerequisite of head.split(':')[1]?.match(/[\w.-]+/g) ?? [])
      await scanMakeTarget(prerequisite, directory, file);
    const commands = recipe.map((line) => line.replace(/^\s*[@-]*/, '').replace('$(MAKE)', 'make'));
    await scanShellScript(commands.join('\n'), directory);
  }

  async function scanShellScript(
    script: string,
    startDirectory: string,
    scriptDirectory = startDirectory,
  ): Promise<void> {
    let directory = startDirectory;
    for (const words of splitCommands(script)) {
      const programIndex = words.findIndex((word) => !WRAPPER.test(word));
      const [program = '', ...args] = words.slice(Math.max(0, programIndex));
      const operands = args.filter((word) => !word.startsWith('-') && !/^(?:run|run-script|\w+=.*)$/.test(word));
      const name = program.replace(/^.*\//, '');
      recordTestSelection(dependencies, [name, ...args], directory);
      if (name === 'cd' && !operands[0]?.includes('$')) directory = resolvePath(directory, operands[0] ?? '');
      else if (/^(?:npm|pnpm|yarn)$/.test(name) || (name === 'bun' && !operands[0]?.includes('.'))) {
        await scanPackageScript(SCRIPT_ALIASES.get(operands[0] ?? '') ?? operands[0] ?? '', directory);
      } else if (name === 'make' || name === 'just') {
        const makeDirectory = args.includes('-C')
          ? resolvePath(directory, args[args.indexOf('-C') + 1] ?? '')
          : directory;
        for (const target of operands.length > 0 ? operands : [undefined])
          await scanMakeTarget(target, makeDirectory, name === 'make' ? 'Makefile' : 'justfile');
      } else if (name.endsWith('sh') && /^-\w*c$/.test(args[0] ?? ''))
        await scanShellScript(args.slice(1).join(' '), directory);
      else if (
        !/^(?:\[\[?|test|grep|rm|cp|mv|cat|tail|wc|head|cut)$/.test(name) &&
        !words.some((word) => /(?:^|\/)pip3?$/.test(word))
      ) {
        const settingsFiles = args.filter((_, index) => SETTINGS_FLAG.test(args[index - 1] ?? ''));
        const script =
          INTERPRETER.test(name) && !args.some((word) => /^-[mep]$/.test(word))
            ? operands.find((word) => !settingsFiles.includes(word))
            : undefined;
        for (const word of [...(program.includes('/') ? [program] : []), ...settingsFiles, ...(script ? [script] : [])])
          await scanFile(word, directory, scriptDirectory);
      }
    }
  }

  await scanShellScript(check.setup ?? '', '');
  dependencies.paths.clear();
  await scanShellScript(check.command, check.directory);
  return dependencies;
}
