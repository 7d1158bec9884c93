import { distance } from 'fastest-levenshtein';

const MAX_SUGGESTIONS = 8;

/** Levenshtein distance, in which a transposition at the first mismatch counts as one edit. */
function computeEditDistance(input: string, name: string): number {
  let index = 0;
  while (index < input.length && input[index] === name[index]) index++;
  const swapped = input.slice(0, index) + input.charAt(index + 1) + input.charAt(index) + input.slice(index + 2);
  return Math.min(distance(input, name), 1 + distance(swapped, name));
}

/** Returns the `names` that are within a small edit distance of `input` or contain it, nearest first. */
export function findSimilarNames(input: string, names: readonly string[]): string[] {
  const query = input.toLowerCase();
  const maxDistance = Math.max(query.length > 4 ? 2 : 1, Math.floor(query.length / 4));
  const similar = [...new Set(names)]
    .map((name) => ({ name, editCount: computeEditDistance(query, name.toLowerCase()) }))
    .filter(({ name, editCount }) => query !== '' && (editCount <= maxDistance || name.toLowerCase().includes(query)))
    .sort((a, b) => a.editCount - b.editCount);
  // If a name is within one edit, omit the more distant ones.
  const nearest = similar.filter(({ editCount }) => editCount <= 1);
  return (nearest.length > 0 ? nearest : similar).slice(0, MAX_SUGGESTIONS).map(({ name }) => name);
}

/** Returns a "Did you mean" sentence to put before a hint, or an empty string. */
export function formatSuggestion(input: string, names: readonly string[]): string {
  const similar = findSimilarNames(input, names);
  return similar.length > 0 ? `Did you mean ${similar.join(' or ')}? ` : '';
}
