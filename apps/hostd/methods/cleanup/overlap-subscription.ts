import { createProtocolError } from '#protocol/framing';
import { METHODS } from '#protocol/methods';
import type { ChangedLines } from '#protocol/methods/cleanup';
import { KeyedPublisher } from '#protocol/replication';
import type { OverlapDetector } from '../../conflicts/overlap-detector.ts';
import type { Panes } from '../../panes/panes.ts';
import { defineMethod } from '../../rpc/method.ts';

/** Streams the changed lines of the local attempts to a linked host, and receives the overlaps that it detects. */
export const overlapFollowMethod = defineMethod({
  name: 'overlap.follow',
  permission: 'owner',
  async handle({ stream, emit }, { panes, overlapDetector }: { panes: Panes; overlapDetector: OverlapDetector }) {
    const { tracker } = overlapDetector;
    const publisher = new KeyedPublisher<ChangedLines>();
    const send = (paneId: string): void => {
      publisher.set(paneId, tracker.getChangedLines(paneId));
      // The protocol has no deletion: the subscriber ignores the lines of a pane that has exited.
      publisher.flush(stream, (pane, footprint) => void (footprint && emit({ pane, footprint })));
    };
    stream.onMessage((message) => {
      const { data: finding } = METHODS['overlap.follow'].accepts.safeParse(message);
      if (!finding) throw createProtocolError('a malformed overlap finding');
      overlapDetector.recordFinding(finding.pane, stream, finding.message ?? undefined);
    });
    const release = tracker.on('change', send).acquire();
    for (const { spec } of panes.all()) send(spec.id);
    await stream.ended;
    tracker.off('change', send);
    release();
    overlapDetector.clearFindings(stream);
    return {};
  },
});
