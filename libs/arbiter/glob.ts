/**
 * Whether `glob`, with `*` and `?`, matches `text`. If `text` is itself a glob, true means that `glob` matches
 * everything that `text` matches. Panes supply the patterns, so the time is bounded by the product of the two lengths;
 * a regular expression has no such bound.
 */
export function matchesGlob(glob: string, text: string): boolean {
  const [pattern, input] = [Array.from(glob), Array.from(text)];
  let backtrack: { at: number; from: number } | undefined;
  let patternIndex = 0;
  for (let inputIndex = 0; inputIndex < input.length;) {
    const [token, character] = [pattern[patternIndex], input[inputIndex]];
    if (token === '*') backtrack = { at: ++patternIndex, from: inputIndex };
    else if (token === character || (token === '?' && character !== '*'))
      [patternIndex, inputIndex] = [patternIndex + 1, inputIndex + 1];
    else if (backtrack) [patternIndex, inputIndex] = [backtrack.at, ++backtrack.from];
    else return false;
  }
  return pattern.slice(patternIndex).every((character) => character === '*');
}
