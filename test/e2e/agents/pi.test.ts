import { defineAgentTests } from './shared-tests.ts';
import { PI } from './pi.ts';

defineAgentTests(PI);
