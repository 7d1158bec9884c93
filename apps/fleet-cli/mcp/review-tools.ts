import { z } from 'zod';
import type { ToolRegistry } from './tool-registry.ts';

export function registerReviewTools(registry: ToolRegistry): void {
  registry.register({
    name: 'review_comment',
    description: 'Only for a reviewer that `fleet review` started: report one finding on a line of an attempt.',
    input: z.object({
      attempt: z.string(),
      file: z.string().describe('Relative to the attempt’s directory.'),
      line: z.int().min(1).describe('The line number in the file, not in the patch.'),
      side: z.enum(['new', 'old']).optional().describe('`old` for a line that the attempt removed.'),
      text: z.string().describe('What is wrong, and how to fix it.'),
    }),
    run: (finding) => registry.daemon.call('comment.add', finding),
  });
}
