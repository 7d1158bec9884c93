import { defineAgentTests } from './shared-tests.ts';
import { OPENCODE } from './opencode.ts';

defineAgentTests(OPENCODE);
