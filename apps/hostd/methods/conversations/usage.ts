import { addModelUsage, hasReportedCost, type ModelUsage, priceUsage } from '#arbiter/usage';
import type { Result } from '#protocol/methods';
import type { FleetPaths } from '#protocol/paths';
import { defineMethod } from '../../rpc/method.ts';
import { routeToHost } from '../../rpc/resolve-target.ts';
import type { SettingsFile } from '../../settings/settings-file.ts';
import { readUsageLedgers } from '../../storage/usage-ledger.ts';

/** Every time zone's offset is a multiple of this, so the client can group the rows by its own days. */
const INTERVAL_MS = 15 * 60_000;

export const usageMethod = defineMethod({
  name: 'usage',
  permission: 'owner',
  locate: routeToHost,
  async handle({ params: { since } }, { paths, settings }: { paths: FleetPaths; settings: SettingsFile }) {
    const { prices } = settings.read();
    const rows: Result<'usage'>['rows'] = [];
    for await (const entries of readUsageLedgers(paths.state, since)) {
      const intervals = new Map<number, Map<string, ModelUsage>>();
      for (const entry of entries.filter(({ at }) => at >= since)) {
        const time = entry.at - (entry.at % INTERVAL_MS);
        const models = intervals.get(time) ?? new Map<string, ModelUsage>();
        intervals.set(time, models.set(entry.model, addModelUsage(models.get(entry.model), entry)));
      }
      const isReported = hasReportedCost(entries);
      const { agent = '', fan = null } = entries[0] ?? {};
      for (const [time, models] of intervals)
        rows.push({ time, agent, fan, usage: priceUsage([...models.values()], prices, isReported) });
    }
    return { rows };
  },
});
