import { z } from 'zod';
import { FleetError } from '#protocol/errors';
import { getEnclosingLockTokens, LockClient } from '../board/lock-client.ts';
import type { ToolRegistry } from './tool-registry.ts';

/** Locks are held until `unlock`, or until this server exits with its agent. */
export function registerLockTools(registry: ToolRegistry): void {
  const { daemon, host } = registry;
  /** The requested and the normalized resource names of each lock client. */
  const lockClients = new Map<LockClient, { requested: string[]; held: string[] }>();

  registry.register({
    name: 'lock',
    description: 'Take locks, all or none, until unlock or until you exit. Fails and names the holder if one is taken.',
    input: z.object({
      resources: z
        .array(z.string())
        .min(1)
        .describe('Each a path (with all under it), port:N, branch:NAME or any name.'),
      wait: z.boolean().default(false).describe('Wait until the locks are free.'),
    }),
    async run({ resources, wait }, signal) {
      const within = [...getEnclosingLockTokens(), ...[...lockClients.keys()].map(({ token }) => token)];
      const lockClient: LockClient = new LockClient(
        daemon,
        { host, resources, waits: wait, within, program: 'mcp' },
        { onLost: () => void (lockClients.delete(lockClient) && lockClient.release()) },
      );
      // An agent that has cancelled the call would not know that it holds the locks.
      const aborted = new Promise<never>((_resolve, reject) => signal.addEventListener('abort', reject));
      const held = await Promise.race([lockClient.acquired, aborted]).catch(async (error: unknown) => {
        await lockClient.release();
        throw error;
      });
      lockClients.set(lockClient, { requested: resources, held });
      return { held };
    },
  });
  registry.register({
    name: 'unlock',
    description: 'Release a lock, with those that were taken together with it. Without a resource, all of yours.',
    input: z.object({ resource: z.string().optional() }),
    async run({ resource }) {
      const matches = [...lockClients].filter(
        ([, { requested, held }]) => resource === undefined || [...requested, ...held].includes(resource),
      );
      if (matches.length === 0 && resource !== undefined) {
        throw new FleetError('not_found', `you hold no lock on ${resource}`, '`status` lists the locks.');
      }
      for (const [lockClient] of matches) lockClients.delete(lockClient);
      await Promise.all(matches.map(([lockClient]) => lockClient.release()));
      return { released: matches.flatMap(([, { held }]) => held) };
    },
  });
}
