import type { FleetError } from '#protocol/errors';
import type { MethodName } from '#protocol/methods';
import { createDeniedError } from './authorize.ts';

/** These change nothing but the calling device's own record. Every other method is an action. */
const READ_METHODS: readonly MethodName[] = [
  'audit',
  'comment.ls',
  'compare',
  'conversation.info',
  'conversation.ls',
  'daemon.status',
  'device.get',
  'device.push',
  'device.unpair',
  'device.view',
  'diff',
  'fans',
  'host.agents',
  'host.ls',
  'inbox',
  'item.request',
  'lock.ls',
  'log',
  'ls',
  'notifications',
  'overview',
  'peek',
  'preview',
  'request.forget',
  'resolve',
  'settings',
  'status',
  'task.ls',
  'transcript',
  'usage',
  'wait',
  'why',
];

/** Whether a request of a browser needs full access, and is audited. */
export function isAction(method: MethodName, params: object): boolean {
  // The daemon runs git with the environment in `origin`, and an environment can name a program.
  if ('origin' in params && params.origin !== undefined) return true;
  if (method === 'attach') return !('readOnly' in params && params.readOnly === true);
  return !READ_METHODS.includes(method);
}

/** Returns the denial of a browser's request, or undefined if the request is allowed. */
export function authorizeDevice(isReadOnly: boolean, method: MethodName, params: object): FleetError | undefined {
  if (method.startsWith('web.'))
    return createDeniedError('a browser cannot manage the gateway or its devices', 'Use `fleet web` in a terminal.');
  if (isReadOnly && isAction(method, params))
    return createDeniedError('this device is read-only', 'Pair it again with `fleet web pair`, without --read-only.');
  return undefined;
}
