import { connect } from 'node:net';
import { withSocketPath } from '#protocol/socket-path';

// The SSH_ASKPASS of a link's ssh: passes the prompt to the daemon, and prints the answer.

const { FLEET_ASKPASS_SOCKET: path = '', FLEET_ASKPASS_TOKEN: token, SSH_ASKPASS_PROMPT: kind } = process.env;
process.exitCode = 1;
withSocketPath(path, (socketPath) => connect({ path: socketPath }))
  .on('error', () => {})
  .once('data', () => (process.exitCode = 0))
  .end(JSON.stringify({ token, text: process.argv[2] ?? '', kind }))
  .pipe(process.stdout);
