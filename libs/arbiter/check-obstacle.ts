import type { CheckResult } from '#protocol/methods/checks';

const MAX_QUOTE_LENGTH = 160;

const SERVICE_PATTERN =
  /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|connection refused|(?:could not|couldn't|can't|cannot|failed to) connect to|could not (?:resolve|translate) host|is the (?:server|docker daemon) running|is not running/i;
const PATH_PATTERN =
  /no such file\b|can(?:'t|not) (?:cd to|open) |file or directory not found|cannot find module '[./]|missing script: |no rule to make target/i;

const NEXT_STEPS = {
  dependency: 'install it with `fleet verify FAN --setup COMMAND`, or with `setup` in .fleet.toml',
  path: 'correct the command, create the path with `fleet verify FAN --setup COMMAND`, or add it to `copy` in .fleet.toml',
  service: 'start the service, and run `fleet verify FAN` again',
};

export interface Obstacle {
  cause: string;
  /** `FAN` stands for the name of the fan. */
  nextStep: string;
  /** False if the cause may also be the bug that the attempts should fix. */
  isCertain: boolean;
}

/** Returns the line of a failed run's `output` that reports a missing path or an unreachable service. */
export function findMissingResource(output: string): string | undefined {
  const line = output.split('\n').find((each) => SERVICE_PATTERN.test(each) || PATH_PATTERN.test(each));
  return line
    ?.replace(/^[#E]\s+/, '')
    .trim()
    .slice(0, MAX_QUOTE_LENGTH);
}

/** Returns the reason why neither tree has passed, if it is the same for both and lies outside the repository. */
export function findCommonObstacle({ attempt, base }: CheckResult): Obstacle | undefined {
  if (attempt.passes + base.passes > 0) return undefined;
  if (attempt.lacked !== undefined && base.lacked !== undefined)
    return { cause: attempt.lacked, nextStep: NEXT_STEPS.dependency, isCertain: true };
  const cause = attempt.missingResource;
  // Ports, line numbers and times differ between the trees.
  if (cause === undefined || cause.replace(/\d+/g, '') !== base.missingResource?.replace(/\d+/g, '')) return undefined;
  return { cause, nextStep: SERVICE_PATTERN.test(cause) ? NEXT_STEPS.service : NEXT_STEPS.path, isCertain: false };
}
