import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeAtomically } from '../storage/stored-file.ts';

// The TIOCSTI ioctl injects input into the caller's own terminal, so a tool could approve its agent's prompt. Linux 6.2
// and later can disable it, and most distributions do. Otherwise a seccomp filter rejects it.

const TIOCSTI_SYSCTL = '/proc/sys/dev/tty/legacy_tiocsti';
const TIOCSTI = 0x5412;
/** The system call number of `ioctl` in each ABI of the architecture. */
const IOCTL_NUMBERS: Partial<Record<string, number[]>> = { x64: [16, 54, 0x40000202], arm64: [29, 54] };

const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
/** Offsets in `struct seccomp_data`. The kernel reads only the lower half of an ioctl's request. */
const [CALL_NUMBER, SECOND_ARGUMENT] = [0, 24];
const [ALLOW, FAIL_WITH_EPERM] = [0x7fff0000, 0x00050001];

function encodeInstruction(code: number, value: number, skipIfTrue = 0): Buffer {
  const bytes = Buffer.from([code, 0, skipIfTrue, 0, 0, 0, 0, 0]);
  bytes.writeUInt32LE(value, 4);
  return bytes;
}

function buildFilter(syscallNumbers: number[]): Buffer {
  return Buffer.concat([
    encodeInstruction(LOAD, CALL_NUMBER),
    ...syscallNumbers.map((syscallNumber, index) =>
      encodeInstruction(JUMP_IF_EQUAL, syscallNumber, syscallNumbers.length - index),
    ),
    encodeInstruction(RETURN, ALLOW),
    encodeInstruction(LOAD, SECOND_ARGUMENT),
    encodeInstruction(JUMP_IF_EQUAL, TIOCSTI, 1),
    encodeInstruction(RETURN, ALLOW),
    encodeInstruction(RETURN, FAIL_WITH_EPERM),
  ]);
}

let writing: Promise<void> | undefined;

/** Returns the path of the filter file, or undefined if this kernel needs no filter. */
export async function prepareTiocstiFilter(stateDirectory: string): Promise<string | undefined> {
  const syscallNumbers = IOCTL_NUMBERS[process.arch];
  if (!syscallNumbers || (existsSync(TIOCSTI_SYSCTL) && readFileSync(TIOCSTI_SYSCTL, 'latin1').trim() === '0'))
    return undefined;
  const path = join(stateDirectory, 'typing-filter.bpf');
  if (!existsSync(path))
    await (writing ??= writeAtomically(path, buildFilter(syscallNumbers)).finally(() => (writing = undefined)));
  return path;
}
