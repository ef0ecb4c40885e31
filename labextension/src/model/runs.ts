/** The state behind a list of runs. */

import { Api, messageOf } from '../api/client';
import { RunPage, RunState } from '../api/types';
import { ViewedModel } from './polled';

export const PAGE_SIZE = 10;

/** Follows one page of a cluster's runs, so that its cost does not depend on how many there are. */
export class RunsModel extends ViewedModel {
  /** The last answer, and where it begins. Null until the first. */
  page: (RunPage & { offset: number }) | null = null;
  error: string | null = null;
  state: RunState | null = null;

  private offset = 0;
  private requests = 0;

  constructor(
    private readonly api: Api,
    readonly cluster: string,
  ) {
    super(`runs:${cluster}`, 2000);
  }

  show(offset: number, state = this.state): Promise<void> {
    this.offset = Math.max(0, offset);
    this.state = state;
    this.changedSignal.emit();
    return this.refresh();
  }

  async refresh(): Promise<void> {
    const request = ++this.requests;
    const { offset } = this;
    const answer = await this.api
      .runs(this.cluster, offset, PAGE_SIZE, this.state)
      .catch((error: unknown) => messageOf(error));
    if (request !== this.requests) {
      return; // It may be of a page that the user has left.
    }
    if (typeof answer === 'string') {
      this.error = answer;
    } else if (offset > 0 && offset >= answer.total) {
      return this.show(lastOffset(answer.total));
    } else {
      this.page = { ...answer, offset };
      this.error = null;
    }
    this.changedSignal.emit();
  }
}

export function lastOffset(total: number): number {
  return Math.max(0, Math.ceil(total / PAGE_SIZE) - 1) * PAGE_SIZE;
}
