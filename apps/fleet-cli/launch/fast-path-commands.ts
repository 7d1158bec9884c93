/** The commands that shell prompts, status bars and hooks call frequently. They have their own small bundle. */
export const FAST_PATH_COMMANDS = ['hook', 'inbox', 'ls', 'peek', 'report'] as const;
