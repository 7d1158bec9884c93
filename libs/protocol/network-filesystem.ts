import { existsSync, statfsSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';

/** The statfs type numbers on Linux of file systems that several machines can mount at once. */
const NETWORK_FILESYSTEMS = {
  afs: 0x5346414f,
  kafs: 0x6b414653,
  beegfs: 0x19830326,
  ceph: 0x00c36400,
  cifs: 0xff534d42,
  smb2: 0xfe534d42,
  gpfs: 0x47504653,
  lustre: 0x0bd00bd0,
  nfs: 0x6969,
  panfs: 0xaad7aaea,
};

/** `directory` is absolute, and need not exist yet. */
export function isOnNetworkFilesystem(directory: string): boolean {
  if (!existsSync(directory)) return isOnNetworkFilesystem(dirname(directory));
  return Object.values(NETWORK_FILESYSTEMS).includes(statfsSync(directory).type >>> 0);
}

/** The machines of a lab or a cluster share one home directory, but each is a separate host. */
export function getPerHostDirectory(directory: string): string {
  return isOnNetworkFilesystem(directory) ? join(directory, `on-${hostname()}`) : directory;
}
