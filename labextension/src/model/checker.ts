/** Has the server check a form, and passes on only the answer to its latest state. */

import { problemsOf } from '../api/client';
import { Check } from '../api/types';

const DELAY_MS = 300;
const NOTHING = { resolved: null, script: null, totals: null, estimated_start: null, pools: {} };

export class Checker {
  private timer: ReturnType<typeof setTimeout> | undefined;
  private number = 0;

  constructor(
    private readonly ask: (askSlurm: boolean) => Promise<Check>,
    private readonly take: (check: Check) => void,
  ) {}

  async now(askSlurm: boolean): Promise<void> {
    const { number } = this;
    const check = await this.ask(askSlurm).catch((error: unknown): Check => ({
      ...NOTHING,
      problems: problemsOf(error),
      warnings: [],
    }));
    if (number === this.number) {
      this.take(check);
    }
  }

  /** Picks wait as typing does: the arrow keys pick every entry of a list that they pass. */
  soon(askSlurm: boolean): void {
    this.drop();
    this.timer = setTimeout(() => void this.now(askSlurm), DELAY_MS);
  }

  /** Forget the check that is due or under way. */
  drop(): void {
    clearTimeout(this.timer);
    this.number++;
  }
}
