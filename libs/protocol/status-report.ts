import { isUtf8 } from 'node:buffer';
import {
  MAX_STATUS_APP_BYTES,
  MAX_STATUS_ID_BYTES,
  MAX_STATUS_KEY_BYTES,
  MAX_STATUS_MESSAGE_BYTES,
  MAX_STATUS_TITLE_BYTES,
} from './limits.ts';
import { truncateToBytes } from './text.ts';

export const STATUS_OSC = 7501;
export const REPORTED_STATES = ['idle', 'working', 'blocked', 'done', 'error'] as const;
export const BLOCK_KINDS = ['permission', 'question', 'auth'] as const;

export interface StatusRecord {
  /** Empty for the root. */
  id: string;
  state: (typeof REPORTED_STATES)[number];
  kind?: (typeof BLOCK_KINDS)[number];
  progress?: number;
  app?: string;
  title?: string;
  msg?: string;
}

export type StatusReport = StatusRecord | { id: string; state: 'clear' };

const VALUE = /^[A-Za-z0-9_.,+/=-]*$/;
export const STATUS_APP = /^[A-Za-z0-9_.+-]{1,32}$/;
export const STATUS_ID = /^(?=.{1,128}$)[A-Za-z0-9_.+-]{1,32}(\/[A-Za-z0-9_.+-]{1,32}){0,7}$/;

const getBase64Length = (bytes: number): number => Math.ceil(bytes / 3) * 4;
const MAX_VALUE_BYTES = new Map([
  ['id', MAX_STATUS_ID_BYTES],
  ['app', MAX_STATUS_APP_BYTES],
  ['title', getBase64Length(MAX_STATUS_TITLE_BYTES)],
  ['msg', getBase64Length(MAX_STATUS_MESSAGE_BYTES)],
]);

/** Unlike `String.trim`, removes only spaces and tabs. */
const trimAsciiBlanks = (text: string): string =>
  text.trim() === text ? text : text.replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, '');

/** Undefined if a pair exceeds a limit or has an invalid id, even if a later pair would replace it. */
function readPairs(body: string): Map<string, string> | undefined {
  const pairs = new Map<string, string>();
  for (const pair of body.split(':')) {
    const separatorIndex = pair.indexOf('=');
    if (separatorIndex < 0) continue;
    const key = trimAsciiBlanks(pair.slice(0, separatorIndex));
    const value = trimAsciiBlanks(pair.slice(separatorIndex + 1));
    if (Buffer.byteLength(key) > MAX_STATUS_KEY_BYTES) return undefined;
    if (Buffer.byteLength(value) > (MAX_VALUE_BYTES.get(key) ?? Infinity)) return undefined;
    if (key === 'id' && !STATUS_ID.test(value)) return undefined;
    if (VALUE.test(value)) pairs.set(key, value);
  }
  return pairs;
}

/** Undefined unless `encoded` is canonical base64, padded or not, of UTF-8 without control characters. */
function decodeText(encoded: string, maxBytes: number): string | undefined {
  if (encoded === '') return '';
  const bytes = Buffer.from(encoded, 'base64');
  const canonical = bytes.toString('base64');
  if (encoded !== canonical && encoded !== canonical.replaceAll('=', '')) return undefined;
  if (bytes.length > maxBytes || !isUtf8(bytes)) return undefined;
  const text = bytes.toString();
  return /\p{Cc}/u.test(text) ? undefined : text;
}

/** Parses the body of an OSC 7501 sequence. Undefined if the report is invalid. */
export function parseStatusReport(body: string): StatusReport | undefined {
  const pairs = readPairs(body);
  if (!pairs) return undefined;
  const title = decodeText(pairs.get('title') ?? '', MAX_STATUS_TITLE_BYTES);
  const msg = decodeText(pairs.get('msg') ?? '', MAX_STATUS_MESSAGE_BYTES);
  if (title === undefined || msg === undefined) return undefined;

  const id = pairs.get('id') ?? '';
  if (pairs.get('state') === 'clear') return { id, state: 'clear' };
  const state = REPORTED_STATES.find((candidate) => candidate === pairs.get('state'));
  if (!state) return undefined;

  const record: StatusRecord = { id, state };
  const kind = BLOCK_KINDS.find((candidate) => candidate === pairs.get('kind'));
  if (kind && state === 'blocked') record.kind = kind;
  const progress = pairs.get('progress') ?? '';
  const allowsProgress = state === 'working' || state === 'blocked';
  if (allowsProgress && /^\d+$/.test(progress) && Number(progress) <= 100) record.progress = Number(progress);
  const app = pairs.get('app') ?? '';
  if (STATUS_APP.test(app)) record.app = app;
  if (title) record.title = title;
  if (msg) record.msg = msg;
  return record;
}

function encodeText(text: string | undefined, maxBytes: number): string | undefined {
  return text && Buffer.from(truncateToBytes(text.replace(/\p{Cc}/gu, ' '), maxBytes)).toString('base64');
}

/** Returns the sequence body for `report`, with its text truncated to the limits. */
export function formatStatusReport(report: StatusReport): string {
  const { id, state, kind, progress, app, title, msg } = report as Omit<StatusRecord, 'state'> & StatusReport;
  const pairs = {
    state,
    id,
    kind,
    progress,
    app,
    title: encodeText(title, MAX_STATUS_TITLE_BYTES),
    msg: encodeText(msg, MAX_STATUS_MESSAGE_BYTES),
  };
  return Object.entries(pairs)
    .filter(([, value]) => value !== undefined && value !== '')
    .map(([key, value]) => `${key}=${value}`)
    .join(':');
}

export function formatStatusSequence(report: StatusReport): string {
  return `\x1b]${STATUS_OSC};${formatStatusReport(report)}\x1b\\`;
}
