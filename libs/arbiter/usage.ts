import type { Result } from '#protocol/methods';
import type { Usage } from '#protocol/views';

// The CLI imports this file, so it has no schema.

/** The tokens of one model. `input` includes `cached` and `cacheWrite`. `cost` is set if the agent reported it. */
export interface ModelUsage {
  model: string;
  input: number;
  output: number;
  cached: number;
  cacheWrite: number;
  cost?: number;
}

/** For each model, US dollars per million tokens. */
export type Prices = Record<string, { input: number; output: number; cached_input?: number; cache_write?: number }>;

const TOKENS_PER_PRICE = 1_000_000;
export const NO_USAGE: Usage = { input_tokens: 0, output_tokens: 0, cached_tokens: 0, cost_usd: null };

/** Removes the error of adding binary fractions. */
const roundCost = (cost: number): number => Math.round(cost * 1e9) / 1e9;
const addOptional = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined ? b : a + (b ?? 0);

export function addModelUsage(total: ModelUsage | undefined, usage: ModelUsage): ModelUsage {
  return {
    model: usage.model,
    input: (total?.input ?? 0) + usage.input,
    output: (total?.output ?? 0) + usage.output,
    cached: (total?.cached ?? 0) + usage.cached,
    cacheWrite: (total?.cacheWrite ?? 0) + usage.cacheWrite,
    cost: addOptional(total?.cost, usage.cost),
  };
}

/** Returns the amounts by which `current` exceeds `counted`, or undefined if there are none. */
export function computeIncrease(counted: ModelUsage | undefined, current: ModelUsage): ModelUsage | undefined {
  const getIncrease = (field: Exclude<keyof ModelUsage, 'model'>): number =>
    Math.max(0, roundCost((current[field] ?? 0) - (counted?.[field] ?? 0)));
  const tokens = {
    input: getIncrease('input'),
    output: getIncrease('output'),
    cached: getIncrease('cached'),
    cacheWrite: getIncrease('cacheWrite'),
  };
  // An agent reports a cost of 0 for a model whose price it does not know.
  const cost = getIncrease('cost') || undefined;
  return cost || Object.values(tokens).some(Boolean) ? { model: current.model, ...tokens, cost } : undefined;
}

function computeCost({ model, input, output, cached, cacheWrite }: ModelUsage, prices: Prices): number | null {
  const price = Object.hasOwn(prices, model) ? prices[model] : undefined;
  if (!price) return null;
  const inputCost =
    Math.max(0, input - cached - cacheWrite) * price.input +
    cached * (price.cached_input ?? price.input) +
    cacheWrite * (price.cache_write ?? price.input);
  return (inputCost + output * price.output) / TOKENS_PER_PRICE;
}

export const hasReportedCost = (models: readonly ModelUsage[]): boolean =>
  models.some(({ cost }) => cost !== undefined);

/** A reported cost may cover a whole conversation, so `prices` apply only to a pane whose agent has reported none. */
export function priceUsage(models: readonly ModelUsage[], prices: Prices, isReported = hasReportedCost(models)): Usage {
  return sumUsage(
    models.map((usage) => ({
      input_tokens: usage.input,
      output_tokens: usage.output,
      cached_tokens: usage.cached,
      cost_usd: isReported ? (usage.cost ?? 0) : computeCost(usage, prices),
    })),
  );
}

const hasUsage = (usage: Usage): boolean => usage.input_tokens + usage.output_tokens > 0 || !!usage.cost_usd;

/** The cost is null if that of any tokens is unknown. */
export function sumUsage(parts: readonly Usage[]): Usage {
  const used = parts.filter(hasUsage);
  const sumField = (field: keyof Usage): number => used.reduce((sum, part) => sum + (part[field] ?? 0), 0);
  const isCostKnown = used.length > 0 && used.every(({ cost_usd }) => cost_usd !== null);
  return {
    input_tokens: sumField('input_tokens'),
    output_tokens: sumField('output_tokens'),
    cached_tokens: sumField('cached_tokens'),
    cost_usd: isCostKnown ? roundCost(sumField('cost_usd')) : null,
  };
}

export const USAGE_GROUPINGS = ['agent', 'fan', 'host', 'day'] as const;
export type UsageGrouping = (typeof USAGE_GROUPINGS)[number];
export type HostUsageRow = Result<'usage'>['rows'][number] & { host: string };

/** Returns the date of `time` in the local time zone, as YYYY-MM-DD. */
export const toLocalDate = (time: number): string =>
  new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

/** Returns the total of each group, sorted by key. The key is null for usage outside of a fan. */
export function groupUsage(rows: HostUsageRow[], grouping: UsageGrouping): (Usage & { key: string | null })[] {
  const groups = new Map<string | null, Usage>();
  for (const row of rows) {
    const key = grouping === 'day' ? toLocalDate(row.time) : row[grouping];
    groups.set(key, sumUsage([groups.get(key) ?? [], row.usage].flat()));
  }
  return [...groups]
    .map(([key, usage]) => ({ key, ...usage }))
    .sort((a, b) => (a.key ?? '').localeCompare(b.key ?? ''));
}

export function formatTokenCount(count: number): string {
  if (count < 1000) return String(count);
  const [divisor, suffix] = count < 999_500 ? [1e3, 'k'] : [1e6, 'M'];
  return `${(count / divisor).toFixed(count / divisor < 9.95 ? 1 : 0)}${suffix}`;
}

export function formatCost(cost: number | null): string {
  return cost === null ? '-' : `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
}

/** Returns the total tokens and cost of `owners`, such as `12k tok $0.04`. Undefined if they have used none. */
export function formatUsage(...owners: { usage?: Usage }[]): string | undefined {
  const total = sumUsage(owners.flatMap(({ usage }) => usage ?? []));
  if (!hasUsage(total)) return undefined;
  const tokens = `${formatTokenCount(total.input_tokens + total.output_tokens)} tok`;
  return total.cost_usd === null ? tokens : `${tokens} ${formatCost(total.cost_usd)}`;
}
