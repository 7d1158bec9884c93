import { getFanRefs, parseFanName } from './refs.ts';

// Each parameter `ref` is from `getAttemptRef`.

const getReviewRef = (ref: string, namespace: string): string =>
  `${getFanRefs(parseFanName(ref)).root}/${namespace}/${ref.split('/').at(-1)}`;

/** The target of the attempt's last update, and its state before and after. Their reflogs have the earlier ones. */
export const getUpdateRefs = (ref: string): { onto: string; before: string; after: string } => ({
  onto: getReviewRef(ref, 'onto'),
  before: getReviewRef(ref, 'before-update'),
  after: getReviewRef(ref, 'after-update'),
});

/** The attempt's changes as they were last reviewed: their files, with their base as the parent. */
export const getReviewedRef = (ref: string): string => getReviewRef(ref, 'reviewed');
