/** An agent may remove them from its input before it looks for a command. */
const INVISIBLE_CHARACTERS = /\p{Default_Ignorable_Code_Point}|[^\P{Cc}\s]/gu;

/**
 * Matches a shell escape, a slash command, or a single word. Each release adds subcommands and words such as `exit` or
 * `:q`, so a fixed list would become outdated.
 */
export function looksLikeCommand(prompt: string): boolean {
  return /^(?:[!/]|:?[a-z][a-z\d-]*!?$)/.test(prompt.replace(INVISIBLE_CHARACTERS, '').trim());
}

/** Agents trim a prompt, and change its line ends and tabs, before they store it. */
export function isSamePrompt(stored: string, given: string): boolean {
  return stored.replace(/\s/g, '') === given.replace(/\s/g, '');
}
