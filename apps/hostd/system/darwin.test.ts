import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import koffi from 'koffi';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createDarwinPlatform, type DarwinCalls } from './darwin.ts';

const createUint32Fields = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 'uint32_t']));
// Declared field by field, so that koffi computes the offsets independently of the constants under test.
const STRUCT_BY_FLAVOR: Record<number, ReturnType<typeof koffi.struct>> = {
  13: koffi.struct({
    ...createUint32Fields('pid', 'ppid', 'pgid', 'status'),
    comm: koffi.array('char', 16, 'String'),
    ...createUint32Fields('flags', 'uid', 'gid', 'ruid', 'rgid', 'svuid', 'svgid', 'rfu'),
  }),
  3: koffi.struct({
    ...createUint32Fields(
      'flags',
      'status',
      'xstatus',
      'pid',
      'ppid',
      'uid',
      'gid',
      'ruid',
      'rgid',
      'svuid',
      'svgid',
      'rfu',
    ),
    comm: koffi.array('char', 16, 'String'),
    name: koffi.array('char', 32, 'String'),
    ...createUint32Fields('nfiles', 'pgid', 'pjobc', 'tdev', 'tpgid', 'nice'),
    seconds: 'uint64_t',
    microseconds: 'uint64_t',
  }),
};

const createInt64Fields = (...names: string[]) => Object.fromEntries(names.map((name) => [name, 'int64_t']));
const DESCRIPTOR_STRUCT = koffi.struct({ fd: 'int32_t', type: 'uint32_t' });
const VNODE_PATH_STRUCT = koffi.struct({
  file: koffi.struct({
    ...createUint32Fields('openflags', 'status'),
    offset: 'int64_t',
    ...createUint32Fields('type', 'guardflags'),
  }),
  stat: koffi.struct({
    dev: 'uint32_t',
    mode: 'uint16_t',
    nlink: 'uint16_t',
    ino: 'uint64_t',
    ...createUint32Fields('uid', 'gid'),
    ...createInt64Fields(
      ...['atime', 'mtime', 'ctime', 'birthtime'].flatMap((name) => [name, `${name}nsec`]),
      'size',
      'blocks',
    ),
    ...createUint32Fields('blksize', 'flags', 'gen', 'rdev'),
    qspare: koffi.array('int64_t', 2),
  }),
  ...createUint32Fields('type', 'pad'),
  fsid: koffi.array('int32_t', 2),
  path: koffi.array('char', 1024, 'String'),
});
/** Those of process 52. Type 1 is a file, and type 2 a socket. Descriptor 6 closes before its path is read. */
const DESCRIPTORS = [
  { fd: 3, type: 1, path: '/Users/dev/.codex/größe.jsonl' },
  { fd: 5, type: 2 },
  { fd: 6, type: 1 },
  { fd: 9, type: 1, path: '/tmp/a' },
];

const SOCKET = '/Users/dev/my state/hostd.sock';
const PROCESSES = [
  { pid: 1, ppid: 0, uid: 0, status: 2, comm: 'launchd', tpgid: 0, strings: [] },
  { pid: 40, ppid: 1, uid: 0, status: 2, comm: 'login', tpgid: 52, strings: [] },
  {
    pid: 41,
    ppid: 40,
    uid: 501,
    status: 2,
    comm: 'zsh',
    tpgid: 52,
    strings: [`FLEET_SOCKET=${SOCKET}`, 'FLEET_PANE=a'],
  },
  {
    pid: 52,
    ppid: 41,
    uid: 501,
    status: 2,
    comm: 'node',
    tpgid: 52,
    strings: [`FLEET_SOCKET=${SOCKET}2`, 'FLEET_PANE=a'],
  },
  { pid: 53, ppid: 41, uid: 501, status: 5, comm: 'git', tpgid: 0, strings: [] },
];
const ARGUMENTS_LIMIT = 1024 * 1024;

const calls: DarwinCalls = {
  procListPids(_type, _info, buffer) {
    buffer?.set([...PROCESSES.map(({ pid }) => pid), 0]);
    return (PROCESSES.length + (buffer ? 1 : 20)) * 4;
  },
  procPidInfo(pid, flavor, arg, buffer, size) {
    if (flavor === 1) {
      if (pid !== 52) return 0;
      if (buffer) koffi.encode(buffer, koffi.array(DESCRIPTOR_STRUCT, DESCRIPTORS.length), DESCRIPTORS);
      return (DESCRIPTORS.length + (buffer ? 0 : 20)) * koffi.sizeof(DESCRIPTOR_STRUCT);
    }
    const [found, struct] = [PROCESSES.find((each) => each.pid === pid), STRUCT_BY_FLAVOR[flavor]!];
    // XNU gives the long form only for the caller's own processes, and a zombie only for a non-zero `arg`.
    if (!found || size < koffi.sizeof(struct) || (flavor === 3 && found.uid !== 501)) return 0;
    if (found.status === 5 && arg === 0) return 0;
    koffi.encode(buffer, struct, found);
    return koffi.sizeof(struct);
  },
  procPidFdInfo(pid, fd, flavor, buffer, size) {
    const path = DESCRIPTORS.find((each) => each.fd === fd)?.path;
    if (pid !== 52 || flavor !== 2 || !path || size < koffi.sizeof(VNODE_PATH_STRUCT)) return 0;
    buffer.write(`${path}\0`, koffi.offsetof(VNODE_PATH_STRUCT, 'path'));
    return koffi.sizeof(VNODE_PATH_STRUCT);
  },
  getsid: (pid) => (pid === 1 ? 1 : 40),
  sysctl([, name, pid], _count, buffer, size) {
    const found = PROCESSES.find((each) => each.pid === pid && each.uid === 501);
    if (name === 8) size[0] = BigInt(buffer.writeInt32LE(ARGUMENTS_LIMIT));
    else if (name !== 49 || !found || buffer.length > ARGUMENTS_LIMIT) return -1;
    else
      size[0] = BigInt(
        buffer.write(`\x01\0\0\0/bin/${found.comm}\0\0\0${[found.comm, ...found.strings, ''].join('\0')}`),
      );
    return 0;
  },
  readSocketOption: (fd, level, name) =>
    fd === 7 && level === 0 ? { 1: Uint32Array.of(0, 501, 1, 20), 2: Uint32Array.of(52) }[name] : undefined,
  runLsof: (args) =>
    args.at(-1) === '41,52'
      ? 'p52\nf21\nn*:3000\nf22\nn[::1]:5173\n'
      : args.at(-1) === '53'
        ? 'p53\nf5\nn127.0.0.1:50100->127.0.0.1:7717\nf6\nn127.0.0.1:7717->127.0.0.1:50200\n'
        : '',
};
const darwin = createDarwinPlatform(calls);

test('processes are read through libproc, including those of root and zombies', () => {
  expect(darwin.listProcessIds()).toEqual([1, 40, 41, 52, 53]);
  expect(darwin.readProcess(40)).toEqual({ pid: 40, parent: 1, session: 40, name: 'login', isZombie: false });
  expect(darwin.readProcess(53)).toMatchObject({ parent: 41, isZombie: true });
  expect(darwin.readProcess(99)).toBeUndefined();
  expect([41, 99].map((pid) => darwin.readForegroundGroup(pid))).toEqual([52, undefined]);
});

test('the open files of a process exclude sockets and closed descriptors', () => {
  expect(darwin.listOpenFiles(52)).toEqual(['/Users/dev/.codex/größe.jsonl', '/tmp/a']);
  expect(darwin.listOpenFiles(99)).toEqual([]);
});

test('only the variables of a pane of this socket count', () => {
  expect([41, 52, 53, 40].map((pid) => darwin.hasPaneVariables(pid, SOCKET))).toEqual([true, false, false, false]);
});

test('the peer of a socket, and the listening ports', () => {
  expect(darwin.readSocketPeer(7)).toEqual({ pid: 52, uid: 501 });
  expect(darwin.readSocketPeer(-1)).toEqual({ pid: undefined, uid: undefined });
  expect(darwin.listListeningPorts([41, 52])).toEqual([3000, 5173]);
  expect([50100, 50200].map((port) => darwin.hasConnection([53], port, 7717))).toEqual([true, false]);
});

const watches = vi.hoisted(() => [] as { options: unknown; emit: (event: string, path: string | null) => void }[]);
vi.mock('node:fs', async (importOriginal) => {
  const original = await importOriginal<typeof import('node:fs')>();
  const watch = (path: string, options: { recursive: true }, emit: (event: string, path: string | null) => void) => {
    watches.push({ options, emit });
    return original.watch(path, options, emit);
  };
  return { ...original, watch };
});

test('a tree has one recursive watch, which reports only the chosen directories', async () => {
  const root = mkdtempSync(join(tmpdir(), 'fleet-watch-'));
  mkdirSync(join(root, 'src/deep'), { recursive: true });
  const onChange = vi.fn<() => void>();
  const watcher = darwin.watchTree(root, onChange);
  onTestFinished(() => {
    watcher.close();
    rmSync(root, { recursive: true });
  });
  expect(watcher.add(['', 'src/deep', ...Array.from({ length: 5000 }, (_, index) => `package-${index}`)])).toBe(true);
  expect(watcher.add(['.', 'src/deep'])).toBe(false);
  expect(watches.map(({ options }) => options)).toEqual([{ recursive: true }]);

  for (const path of ['node_modules/a/index.js', 'README.md', 'package-4999/a']) watches[0]!.emit('change', path);
  expect(onChange).toHaveBeenCalledTimes(2);
  await expect
    .poll(() => {
      writeFileSync(join(root, 'src/deep/a.ts'), 'edited');
      return onChange.mock.calls.length;
    })
    .toBeGreaterThan(2);
});
