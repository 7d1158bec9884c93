import './usage.css';
import { ChartColumn } from 'lucide-react';
import { type ReactNode, useEffect, useState } from 'react';
import {
  formatCost,
  formatTokenCount,
  groupUsage,
  type HostUsageRow,
  sumUsage,
  toLocalDate,
  type UsageGrouping,
} from '#arbiter/usage';
import { FleetError } from '#protocol/errors';
import { sanitizeLine } from '#protocol/text';
import type { Usage } from '#protocol/views';
import { EmptyState, ErrorNotice, Loading } from '../../components/feedback.tsx';
import { Screen } from '../../components/screen.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useConnection, useOverview } from '../../connection/session.ts';

/** The number of `data-series` colors. All further groups share the last one. */
const SERIES_COUNT = 6;
const METRICS = {
  tokens: { getValue: (usage: Usage) => usage.input_tokens + usage.output_tokens, format: formatTokenCount },
  cost: { getValue: (usage: Usage) => usage.cost_usd ?? 0, format: formatCost },
};

type Metric = (typeof METRICS)[keyof typeof METRICS];
type Grouping = Exclude<UsageGrouping, 'day'>;

/** Returns the local midnights that start the last `dayCount` days, oldest first. */
function listDays(dayCount: number): Date[] {
  const now = new Date();
  return Array.from(
    { length: dayCount },
    (_, index) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - dayCount + 1 + index),
  );
}

/** Returns the rows of all hosts, and an error for each host that did not respond. */
function useUsageRows(since: number): { rows: HostUsageRow[]; errors: FleetError[] } | undefined {
  const { hosts } = useOverview();
  const isLive = useConnection().status === 'live';
  const [state, setState] = useState<{ since: number; rows: HostUsageRow[]; errors: FleetError[] }>();
  useEffect(() => {
    if (!isLive) return undefined;
    let isCurrent = true;
    const errors: FleetError[] = [];
    const readRows = (host: string): Promise<HostUsageRow[]> =>
      daemon.call('usage', { host, since }).then(
        ({ rows }) => rows.map((row) => ({ ...row, host })),
        (error: unknown) => {
          errors.push(FleetError.from(error));
          return [];
        },
      );
    void Promise.all(hosts.map(({ name }) => readRows(name))).then(
      (rows) => isCurrent && setState({ since, rows: rows.flat(), errors }),
    );
    return () => void (isCurrent = false);
  }, [hosts, isLive, since]);
  return state?.since === since ? state : undefined;
}

interface ReportProps {
  rows: HostUsageRow[];
  days: Date[];
  grouping: Grouping;
  metric: Metric;
}

function UsageReport({ rows, days, grouping, metric: { getValue, format } }: ReportProps): ReactNode {
  const groups = groupUsage(rows, grouping).sort((a, b) => getValue(b) - getValue(a));
  const total = sumUsage(groups);
  const rowsByDate = new Map(days.map((day) => [toLocalDate(day.getTime()), [] as HostUsageRow[]]));
  for (const row of rows) rowsByDate.get(toLocalDate(row.time))?.push(row);
  const getSeries = (key: string | null): number =>
    Math.min(
      SERIES_COUNT - 1,
      groups.findIndex((group) => group.key === key),
    );
  const bars = [...rowsByDate.values()].map((dayRows, index) => {
    const parts = groupUsage(dayRows, grouping).sort((a, b) => getSeries(a.key) - getSeries(b.key));
    const label = days[index]!.toLocaleDateString('en', { month: 'short', day: 'numeric' });
    return { label, parts, value: getValue(sumUsage(parts)) };
  });
  const maximum = Math.max(...bars.map(({ value }) => value));
  const figures = {
    Cost: formatCost(total.cost_usd),
    Input: formatTokenCount(total.input_tokens),
    Cached: formatTokenCount(total.cached_tokens),
    Output: formatTokenCount(total.output_tokens),
  };
  return (
    <>
      <div className="card">
        <dl className="usage-figures">
          {Object.entries(figures).map(([label, value]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
        <div className="usage-chart" role="group" aria-label="Usage by day">
          <span className="usage-maximum">{format(maximum)}</span>
          {bars.map(({ label, parts, value }, index) => (
            <div key={label} role="img" aria-label={`${label}: ${format(value)}`} title={`${label}: ${format(value)}`}>
              {parts.map((part) => (
                <i
                  key={part.key}
                  data-series={getSeries(part.key)}
                  style={{ height: `${(100 * getValue(part)) / (maximum || 1)}%` }}
                />
              ))}
              {(bars.length - 1 - index) % Math.ceil(bars.length / 7) === 0 && <span>{label}</span>}
            </div>
          ))}
        </div>
      </div>
      <div className="card usage-table">
        <table>
          <thead>
            <tr>
              {[grouping, 'input', 'output', 'cost'].map((heading) => (
                <th key={heading}>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {groups.map(({ key, input_tokens, output_tokens, cost_usd }) => (
              <tr key={key}>
                <th scope="row">
                  <i data-series={getSeries(key)} />
                  {sanitizeLine(key ?? 'No fan')}
                </th>
                <td>{formatTokenCount(input_tokens)}</td>
                <td>{formatTokenCount(output_tokens)}</td>
                <td>{formatCost(cost_usd)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}

export function UsageScreen(): ReactNode {
  const [options, setOptions] = useState({ Period: '7', Metric: 'tokens', Grouping: 'agent' });
  const days = listDays(Number(options.Period));
  const usage = useUsageRows(days[0]!.getTime());
  const renderSelect = (name: keyof typeof options, labels: Record<string, string>): ReactNode => (
    <select
      className="input usage-option"
      aria-label={name}
      value={options[name]}
      onChange={({ target }) => setOptions({ ...options, [name]: target.value })}
    >
      {Object.entries(labels).map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
  const actions = (
    <>
      {renderSelect('Metric', { tokens: 'Tokens', cost: 'Cost' })}
      {renderSelect('Grouping', { agent: 'By agent', fan: 'By fan', host: 'By host' })}
      {renderSelect('Period', { 7: '7 days', 30: '30 days' })}
    </>
  );
  return (
    <Screen title="Usage" subtitle="Tokens and cost on every host" actions={actions}>
      {!usage && <Loading />}
      {usage?.errors.map((error, index) => (
        <ErrorNotice key={index} error={error} />
      ))}
      {usage?.rows.length === 0 && (
        <EmptyState icon={ChartColumn} title="No usage">
          <p>No agent has used tokens in the last {options.Period} days.</p>
        </EmptyState>
      )}
      {usage && usage.rows.length > 0 && (
        <UsageReport
          rows={usage.rows}
          days={days}
          grouping={options.Grouping as Grouping}
          metric={METRICS[options.Metric as keyof typeof METRICS]}
        />
      )}
    </Screen>
  );
}
