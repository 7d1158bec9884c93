// Each test run has an empty /tmp in memory: tests then wait for no disk, and see no file of the machine's user.
import { root } from './testbed.mjs';

/** For files that both a test run and the script that starts it access. */
export const SHARED_TEMP_DIRECTORY = '/var/tmp';

const wouldHideProject = [root, process.execPath].some((path) => path.startsWith('/tmp/'));
/** A shell command for the mount namespace of a test run. */
export const MOUNT_EMPTY_TMP = wouldHideProject ? 'true' : 'mount -t tmpfs -o mode=1777 tmpfs /tmp && unset TMPDIR';
