import { LOCAL_HOST } from '#protocol/address';
import { EXIT, FleetError } from '#protocol/errors';
import type { Result } from '#protocol/methods';
import type { DoctorResult } from '#protocol/methods/daemon';
import { sanitizeLine, formatCount } from '#protocol/text';
import { VERSION } from '#protocol/version';
import { defineCommand, type Invocation } from '../../command-line/command.ts';
import { getCallerOrigin } from '../../daemon/local-client.ts';
import { formatLines } from '../../output/print.ts';
import { createStyler, type TextStyle } from '../../output/style.ts';
import { wrapText } from '../../output/wrap.ts';
import { checkService } from './daemon-install.ts';

const STATE_STYLES: Record<DoctorResult['state'], TextStyle> = {
  ok: 'green',
  note: 'dim',
  warning: 'yellow',
  failed: 'red',
};
const STATE_WIDTH = 'warning'.length;

/** Does not use `formatTable`, which may truncate text. */
function formatReport({ host, checks }: Result<'doctor'>): string {
  const style = createStyler(process.stdout);
  const width = Math.max(...checks.map(({ name }) => name.length));
  const indent = STATE_WIDTH + width + 4;
  const wrapDetail = (text: string): string => wrapText(sanitizeLine(text), process.stdout, indent);
  const rows = checks.flatMap(({ name, state, detail, fix }) => [
    `${style(STATE_STYLES[state], state.padEnd(STATE_WIDTH))}  ${sanitizeLine(name).padEnd(width)}  ${wrapDetail(detail)}`,
    fix && `${' '.repeat(indent)}${style('dim', wrapDetail(fix))}`,
  ]);
  const problemCount = checks.filter(({ state }) => state === 'warning' || state === 'failed').length;
  const summary = problemCount === 0 ? 'no problems' : formatCount(problemCount, 'problem');
  return formatLines(...rows, '', sanitizeLine(`${host}: ${summary} found`));
}

/** An unreachable daemon is reported as a failed check, not as an error. */
async function runDiagnostics({ daemon, host }: Invocation<unknown>): Promise<Result<'doctor'>> {
  const name = 'daemon';
  const status = await daemon.call('daemon.status', { host }).catch((error: unknown) => FleetError.from(error));
  if (status instanceof FleetError) {
    if (status.code === 'not_found' || status.code === 'denied') throw status;
    return { host: host ?? LOCAL_HOST, checks: [{ name, state: 'failed', detail: status.message, fix: status.hint }] };
  }
  const detail = `fleet ${status.version}, pid ${status.pid}`;
  const fix = `This command is fleet ${VERSION}. Run \`fleet ${host ? `host upgrade ${host}` : 'daemon restart'}\`; panes keep running.`;
  const daemonResult: DoctorResult =
    status.version === VERSION ? { name, state: 'ok', detail } : { name, state: 'warning', detail, fix };
  const report = await daemon.call('doctor', { host, origin: getCallerOrigin() });
  const service = host === undefined || host === LOCAL_HOST ? checkService() : undefined;
  return { ...report, checks: [daemonResult, ...(service ? [service] : []), ...report.checks] };
}

export const doctorCommand = defineCommand({
  usage: 'doctor',
  summary: 'check Node, git, the agents, confinement and links, and suggest a fix for each problem',
  examples: ['fleet doctor', 'fleet doctor --host build'],
  progressText: 'checking',
  async run(invocation) {
    const report = await runDiagnostics(invocation);
    await invocation.print(report, formatReport);
    return report.checks.some(({ state }) => state === 'failed') ? EXIT.failed : EXIT.done;
  },
});
