import type { MethodName, Params } from './index.ts';

/** Calling one of these twice has the same effect as calling it once. */
const IDEMPOTENT_METHODS: MethodName[] = [
  'audit',
  'comment.add',
  'comment.ls',
  'compare',
  'confinement',
  'conversation.info',
  'daemon.status',
  'doctor',
  'fans',
  'fans.merged',
  'forward.port',
  'gate.leave',
  'gate.wait',
  'host.ls',
  'image.write',
  'inbox',
  'item.request',
  'kill',
  'lock.ls',
  'log',
  'ls',
  'path',
  'report',
  'resolve',
  'settings',
  'status',
  'status.path',
  'task.ls',
  'usage',
  'wait',
  'web.devices',
  'web.status',
  'whoami',
  'why',
];

/** These are sent with an idempotency key, by which the daemon detects a retry and returns the first response again. */
const DEDUPLICATED_METHODS: MethodName[] = [
  'ack',
  'answer',
  'clean',
  'comment.rm',
  'comment.send',
  'conversation.compact',
  'conversation.model',
  'fan',
  'grant',
  'interrupt',
  'keep',
  'lock.break',
  'pr',
  'restore',
  'resume',
  'revoke',
  'rm',
  'run',
  'send',
  'shell',
  'snooze',
  'steer',
];

/** Returns why a request is safe to retry after a disconnection, or undefined if it is not. */
export function getRetryPolicy(method: MethodName, params: unknown): 'idempotent' | 'keyed' | undefined {
  if (DEDUPLICATED_METHODS.includes(method)) return 'keyed';
  if (method === 'transcript') return (params as Params<'transcript'>).last ? 'idempotent' : undefined;
  const isIdempotent = method === 'peek' ? !(params as Params<'peek'>).follow : IDEMPOTENT_METHODS.includes(method);
  return isIdempotent ? 'idempotent' : undefined;
}
