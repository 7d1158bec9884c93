import { join } from 'node:path';
import type { Logger } from 'pino';
import { z } from 'zod';
import { getCallerRights } from '#arbiter/authorize';
import { type Withdrawal, withdrawalSchema } from '#protocol/methods/access';
import type { FleetPaths } from '#protocol/paths';
import type { PaneView } from '#protocol/views';
import type { Links } from '../links/links.ts';
import { type HostView, toTarget, type HostRegistry } from '../links/replication/host-registry.ts';
import type { Panes } from '../panes/panes.ts';
import type { PaneSpec } from '../storage/pane-spec.ts';
import { PersistentDocument } from '../storage/persistent-document.ts';
import type { Quarantine } from '../storage/stored-file.ts';

const pendingRevocationSchema = withdrawalSchema.extend({ host: z.string() });
type PendingRevocation = z.infer<typeof pendingRevocationSchema>;

export interface RevocationServices {
  paths: FleetPaths;
  log: Logger;
  corruptFiles: Quarantine;
  panes: Panes;
  links: Links;
  registry: HostRegistry;
}

export async function withdrawLocalPrompts({ panes }: { panes: Panes }, withdrawal: Withdrawal): Promise<void> {
  const targetPanes = withdrawal.panes.flatMap((id) => panes.get(id) ?? []);
  await Promise.all(targetPanes.map((pane) => pane.driver.promptQueue.removeBySender(withdrawal.sender)));
}

/** Cancels queued prompts, on any host, when their sender loses the grant that allowed them. */
export class RevocationQueue {
  private readonly document: PersistentDocument<{ owed: PendingRevocation[] }>;
  /**
   * Revocations that linked hosts have not received. They are stored, because a host may stay disconnected across a
   * daemon restart.
   */
  private readonly pending: Set<PendingRevocation>;
  private readonly inFlight = new Set<PendingRevocation>();

  constructor(private readonly services: RevocationServices) {
    this.document = new PersistentDocument({
      path: join(services.paths.state, 'withdrawals.json'),
      schema: z.object({ owed: z.array(pendingRevocationSchema) }),
      corruptFiles: services.corruptFiles,
      serialize: () => ({ owed: [...this.pending] }),
      onSaveFailure: () => services.log.error('withdrawals not saved'),
    });
    this.pending = new Set(this.document.load()?.owed);
  }

  flush(): Promise<void> {
    return this.document.flush();
  }

  /**
   * Cancels the pane's queued prompts in each pane that `previousGrants` let it send to and its current grants do not.
   */
  async withdrawPrompts({ id, name, grants }: PaneSpec, previousGrants: string[]): Promise<void> {
    const canSend = (heldGrants: string[], host: HostView, pane: PaneView): boolean =>
      getCallerRights({ role: 'pane', id, name, grants: heldGrants }, toTarget({ host, pane })).includes('send');
    const withdrawFromHost = async (host: HostView): Promise<void> => {
      const revokedPanes = host
        .listPanes()
        .filter((pane) => canSend(previousGrants, host, pane) && !canSend(grants, host, pane));
      if (revokedPanes.length === 0) return;
      const withdrawal = { sender: id, panes: revokedPanes.map((pane) => pane.id) };
      if (host.isLocal) return withdrawLocalPrompts(this.services, withdrawal);
      const revocation = { ...withdrawal, host: host.name };
      this.pending.add(revocation);
      await Promise.allSettled([this.document.saveNow(), this.sendRevocation(revocation)]);
    };
    await Promise.all(this.services.registry.listHosts().map(withdrawFromHost));
  }

  /** Whether `hostName` has not yet received the revocation of `sender` for its `pane`. */
  isPending(hostName: string, { sender, pane }: { sender: string; pane: string }): boolean {
    return [...this.pending].some(
      (revocation) => revocation.host === hostName && revocation.sender === sender && revocation.panes.includes(pane),
    );
  }

  /** Sends the pending revocations to hosts that have reconnected. */
  retryPending(): void {
    for (const revocation of this.pending) if (!this.inFlight.has(revocation)) void this.sendRevocation(revocation);
  }

  private async sendRevocation(revocation: PendingRevocation): Promise<void> {
    const link = this.services.links.all().find(({ name }) => name === revocation.host);
    if (link?.isStale) return;
    this.inFlight.add(revocation);
    try {
      await link?.call('withdraw', { sender: revocation.sender, panes: revocation.panes });
      this.pending.delete(revocation);
      this.document.scheduleSave(0);
    } catch {
      // `retryPending` sends it again.
    } finally {
      this.inFlight.delete(revocation);
    }
  }
}
