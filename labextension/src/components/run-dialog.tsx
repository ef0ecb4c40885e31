/** The dialog of Run on Cluster. */

import { Dialog } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import { ReactWidget } from '@jupyterlab/ui-components';
import { Debouncer } from '@lumino/polling';
import * as React from 'react';

import { Problem } from '../api/types';
import { MAIN } from '../model/pools';
import { RunOptions } from '../model/run-options';
import { Messages } from './controls';

interface Question {
  file: string;
  cluster: string;
  /** The pools whose workers each have one. */
  withGpus: string[];
  /** Empty on a cluster without pools. */
  pools: string[];
  options: RunOptions;
  /** With those options, when they were last sent. */
  problems: Problem[];
  count: (options: RunOptions) => Promise<number>;
}

type TextField = 'arguments' | 'sets' | 'trials' | 'ranks';

const COUNT_DELAY_MS = 200;

class Body extends ReactWidget {
  private readonly options: RunOptions;
  /** Null while it is not known. */
  private runs: number | null = null;
  private readonly counter = new Debouncer(() => this.count(), COUNT_DELAY_MS);

  constructor(
    private readonly question: Question,
    private readonly trans: TranslationBundle,
  ) {
    super();
    this.options = { ...question.options };
    this.addClass('dask-offload-panel');
    this.addClass('dask-offload-run-dialog');
    void this.count();
  }

  override dispose(): void {
    this.counter.dispose();
    super.dispose();
  }

  getValue(): RunOptions {
    return this.options;
  }

  protected render(): JSX.Element {
    const { question, trans } = this;
    const isNotebook = question.file.endsWith('.ipynb');
    const elsewhere = question.problems.filter(
      p => !/^(arguments|sets|trials|ranks)/.test(p.field ?? ''),
    );
    const use = isNotebook
      ? trans.__('They go after the cell that is tagged "parameters".')
      : trans.__('Each fills its {NAME} in the arguments.');
    return (
      <>
        {!isNotebook && this.text('arguments', trans.__('Arguments'), '--lr={lr}', null)}
        {this.text(
          'sets',
          trans.__('Params'),
          'lr=[0.1, 0.01]',
          trans.__('One a line: a value, a list, or a range such as [1e-5:1e-1:log]. %1', use),
        )}
        {this.text(
          'trials',
          trans.__('Trials'),
          trans.__('Every combination'),
          trans.__('How many to draw at random. A range needs it.'),
        )}
        {question.pools.length > 0 && this.pool()}
        {!isNotebook &&
          this.text(
            'ranks',
            trans.__('Ranks'),
            trans.__('One process'),
            trans.__(
              'A number or "all", to run it as torchrun would: one a GPU, or else one a core.',
            ),
          )}
        {question.withGpus.includes(this.options.pool || MAIN) &&
          !this.options.ranks.trim() &&
          this.switch('gpu', trans.__('Give each run a GPU to itself'))}
        {this.switch('snapshot', trans.__('Snapshot: run the code as it is now'))}
        {this.switch('resume', trans.__('Resume on the next job when its own ends'))}
        <Messages id="dask-offload-run-problems" problems={elsewhere} />
        <p role="status" className="dask-offload-run-count">
          {this.runs !== null && trans._n('This stages %1 run.', 'This stages %1 runs.', this.runs)}
        </p>
      </>
    );
  }

  private type(field: TextField, text: string): void {
    this.options[field] = text;
    this.runs = null;
    this.update();
    this.counter.invoke().catch(() => undefined); // It rejects once the dialog has closed.
  }

  private async count(): Promise<void> {
    const asked = JSON.stringify(this.options);
    // What is half typed is no mistake yet. Run names those.
    const runs = await this.question.count(this.options).catch(() => null);
    if (JSON.stringify(this.options) !== asked) {
      return this.count();
    }
    this.runs = runs;
    this.update();
  }

  private text(field: TextField, label: string, example: string, hint: string | null): JSX.Element {
    const id = `dask-offload-run-${field}`;
    const problems = this.question.problems.filter(problem => problem.field?.startsWith(field));
    const Input = field === 'sets' ? 'textarea' : 'input';
    return (
      <div>
        <label htmlFor={id}>{label}</label>
        <Input
          id={id}
          placeholder={example}
          spellCheck={false}
          defaultValue={this.options[field]}
          aria-invalid={problems.length > 0}
          aria-describedby={`${id}-messages`}
          onChange={({ target }) => this.type(field, target.value)}
        />
        <Messages id={`${id}-messages`} problems={problems} hint={hint} />
      </div>
    );
  }

  private pool(): JSX.Element {
    const id = 'dask-offload-run-pool';
    return (
      <div>
        <label htmlFor={id}>{this.trans.__('Pool')}</label>
        <select
          id={id}
          defaultValue={this.options.pool}
          onChange={({ target }) => {
            this.options.pool = target.value;
            this.update();
          }}
        >
          {this.question.pools.map(name => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </div>
    );
  }

  private switch(field: Exclude<keyof RunOptions, TextField | 'pool'>, label: string): JSX.Element {
    return (
      <label>
        <input
          type="checkbox"
          defaultChecked={this.options[field]}
          onChange={({ target }) => (this.options[field] = target.checked)}
        />{' '}
        {label}
      </label>
    );
  }
}

/** In the params, Enter begins a line and does not close it. */
class RunDialog extends Dialog<RunOptions> {
  protected override _evtKeydown(event: KeyboardEvent): void {
    if (!(event.key === 'Enter' && event.target instanceof HTMLTextAreaElement)) {
      super._evtKeydown(event);
    }
  }
}

/** Null where the user cancels. */
export async function askRunOptions(
  question: Question,
  trans: TranslationBundle,
): Promise<RunOptions | null> {
  const dialog = new RunDialog({
    title: trans.__('Run %1 on %2', question.file, question.cluster),
    body: new Body(question, trans),
    focusNodeSelector: 'input, textarea',
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Run') })],
  });
  const { button, value } = await dialog.launch();
  return button.accept ? value : null;
}
