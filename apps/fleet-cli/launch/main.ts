import { COMMAND_GROUPS } from '../commands/groups.ts';
import { runProgram } from './program.ts';

void runProgram(COMMAND_GROUPS);
