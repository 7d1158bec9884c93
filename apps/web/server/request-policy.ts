import type { IncomingHttpHeaders } from 'node:http';
import { FleetError } from '#protocol/errors';

/** Any port, because an ssh tunnel may listen on another one. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/;

/** xterm.js and the virtual lists create inline styles. A style can load nothing from another origin. */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' blob: data:",
  "font-src 'self'",
  "connect-src 'self'",
  "manifest-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

/** Sent with every response. */
export const SECURITY_HEADERS = {
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

const PROXY_HINT = 'For a reverse proxy, name its origin: `fleet web pair --origin https://NAME`.';

/** Defeats DNS rebinding: a page of another site sends that site's name. `origins` are those that the owner named. */
export function checkHost({ host = '' }: IncomingHttpHeaders, origins: readonly string[]): void {
  if (!LOOPBACK_HOST.test(host) && !origins.some((origin) => new URL(origin).host === host))
    throw new FleetError('denied', 'the gateway does not serve this host name', PROXY_HINT);
}

/** Returns the `Origin` of a request, which has to be the gateway's own. */
export function requireOrigin(headers: IncomingHttpHeaders, origins: readonly string[]): string {
  const { origin = '', host = '' } = headers;
  // A proxy may replace `Host` with its upstream's address. Its clients must not count as loopback clients.
  const isProxied = 'x-forwarded-for' in headers || 'forwarded' in headers;
  const isAllowed = LOOPBACK_HOST.test(origin.replace('http://', ''))
    ? origin === `http://${host}` && !isProxied
    : origins.includes(origin);
  if (!isAllowed) throw new FleetError('denied', 'the gateway does not accept requests from this origin', PROXY_HINT);
  return origin;
}

const ATTEMPTS_PER_SECOND = 5;
const MAX_BURST = 50;

/** A token bucket for requests with an unverified secret. */
export class AttemptLimiter {
  private available = MAX_BURST;
  private updatedAt = 0;

  /** Throws if the rate is exceeded at `nowMs`. */
  chargeAttempt(nowMs: number): void {
    this.available = Math.min(MAX_BURST, this.available + ((nowMs - this.updatedAt) / 1000) * ATTEMPTS_PER_SECOND);
    this.updatedAt = nowMs;
    if (this.available < 1) throw new FleetError('busy', 'too many attempts to connect', 'Try again in a few seconds.');
    this.available--;
  }
}
