import { readFileSync, statSync } from 'node:fs';
import { FleetError } from '#protocol/errors';
import { MAX_CONFIG_BYTES } from '#protocol/limits';
import { parseSettings } from './parse-settings.ts';
import type { Settings } from './schema.ts';

/** config.toml. It is read on each use, so that an edit needs no restart. */
export class SettingsFile {
  private lastValid: Settings;
  private lastRead: { source: string; error?: FleetError } = { source: '' };

  constructor(readonly path: string) {
    this.lastValid = parseSettings('', path);
  }

  /** Throws if the file is invalid. */
  read(): Settings {
    const source = this.readSource();
    if (source !== this.lastRead.source) {
      try {
        this.lastValid = parseSettings(source, this.path);
        this.lastRead = { source };
      } catch (error) {
        this.lastRead = { source, error: FleetError.from(error) };
      }
    }
    if (this.lastRead.error) throw this.lastRead.error;
    return this.lastValid;
  }

  /**
   * Falls back to the last valid settings, so that the inbox and running panes keep working while the file is invalid.
   */
  readLastValid(): Settings {
    try {
      return this.read();
    } catch {
      return this.lastValid;
    }
  }

  private readSource(): string {
    try {
      const stats = statSync(this.path, { throwIfNoEntry: false });
      if (!stats) return '';
      if (stats.size > MAX_CONFIG_BYTES) throw new Error(`it is larger than ${MAX_CONFIG_BYTES} bytes`);
      return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(this.path));
    } catch (error) {
      const message = `cannot read ${this.path}: ${(error as Error).message}`;
      throw new FleetError('config', message, 'It should be a small TOML file, saved as UTF-8.');
    }
  }
}
