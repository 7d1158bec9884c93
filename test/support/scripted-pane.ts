import { readFileSync } from 'node:fs';
import { shellQuote } from '#protocol/text';
import type { TestHost } from './test-host.ts';

const SCRIPT_LOOP =
  'stty -echo; exec 3>&1; while read -r file; do bash "$file" > "$file.out" 2>&1 < /dev/null; echo "${file##*/} ended $?."; done';

/** A pane that runs scripts sequentially and returns their output. File descriptor 3 is the pane's terminal. */
export class ScriptedPane {
  private scriptCount = 0;

  private constructor(
    private readonly host: TestHost,
    readonly name: string,
  ) {}

  static async start(host: TestHost, name: string, ...flags: string[]): Promise<ScriptedPane> {
    await host.startPane(name, SCRIPT_LOOP, ...flags);
    return new ScriptedPane(host, name);
  }

  async runScript(script: string): Promise<{ code: number; output: string }> {
    const label = `${this.name}-${++this.scriptCount}`;
    const file = this.host.writeFile(label, script);
    await this.host.runOrThrow('send', this.name, file);
    const endPattern = new RegExp(`${label} ended (\\d+)\\.`);
    const code = Number(endPattern.exec(await this.host.waitForText(this.name, endPattern))![1]);
    return { code, output: readFileSync(`${file}.out`, 'utf8') };
  }

  /** Runs `commands` in the pane, and returns the exit code of each. */
  async getExitCodes(...commands: string[]): Promise<number[]> {
    const { output } = await this.runScript(
      commands.map((each) => `bash -c ${shellQuote(each)} >/dev/null 2>&1; echo $?`).join('\n'),
    );
    return output.trim().split('\n').map(Number);
  }
}
