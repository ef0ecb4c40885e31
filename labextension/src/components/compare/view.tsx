/** The tab that compares a cluster's runs. */

import { TranslationBundle } from '@jupyterlab/translation';
import { spreadsheetIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { cellText, CompareModel, idOf, own } from '../../model/compare';
import { Button } from '../buttons';
import { WatchedWidget } from '../watched';
import { colourAt, Curves } from './curves';

const ROWS_AT_A_TIME = 200;

interface Props {
  model: CompareModel;
  trans: TranslationBundle;
}

function Table({ model, trans }: Props): JSX.Element {
  const [shown, setShown] = React.useState(ROWS_AT_A_TIME);
  const { rows, chosen, sort, reverse } = model;
  const columns = model.table?.columns ?? [];
  const kinds = { run: undefined, param: trans.__('Param'), metric: trans.__('Metric') };
  return (
    <div className="dask-offload-compare-table">
      <table aria-label={trans.__('Runs')}>
        <thead>
          <tr>
            <th scope="col">{trans.__('Curve')}</th>
            {columns.map(({ name, kind }) => (
              <th
                key={name}
                scope="col"
                data-kind={kind}
                aria-sort={name !== sort ? undefined : reverse ? 'descending' : 'ascending'}
              >
                <button type="button" title={kinds[kind]} onClick={() => void model.sortBy(name)}>
                  {name}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map(row => {
            const id = idOf(row);
            const place = chosen.indexOf(id);
            return (
              <tr key={id}>
                <td>
                  <input
                    type="checkbox"
                    aria-label={trans.__('Curve of run %1', id)}
                    checked={place >= 0}
                    style={place >= 0 ? { accentColor: colourAt(place) } : undefined}
                    onChange={() => void model.toggle(id)}
                  />
                </td>
                {columns.map(({ name, kind }) => (
                  <td key={name} data-kind={kind} title={String(own(row, name) ?? '')}>
                    {cellText(own(row, name))}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {rows.length > shown && (
        <Button look="link" onClick={() => setShown(shown + ROWS_AT_A_TIME)}>
          {trans.__('Show More')}
        </Button>
      )}
    </div>
  );
}

function Filter({ model, trans }: Props): JSX.Element {
  const { table, rows } = model;
  const [count, total] = [rows.length, table?.rows.length ?? 0].map(n => n.toLocaleString());
  return (
    <div className="dask-offload-compare-bar">
      <input
        aria-label={trans.__('Filter runs')}
        placeholder={trans.__('Filter, such as: completed loss<0.5')}
        defaultValue={model.filter}
        onChange={event => model.setFilter(event.target.value)}
      />
      <span className="dask-offload-muted" role="status">
        {table ? trans.__('%1 of %2 runs', count, total) : trans.__('Loading…')}
        {table?.unread ? trans.__(' · logs still being read: %1', table.unread) : ''}
      </span>
    </div>
  );
}

/** A table of params and metrics under the chosen runs' curves. It polls while it is in sight. */
export class CompareView extends WatchedWidget {
  constructor(
    private readonly model: CompareModel,
    private readonly trans: TranslationBundle,
  ) {
    super();
    this.addClass('dask-offload-panel');
    this.addClass('dask-offload-compare');
    this.title.icon = spreadsheetIcon;
    this.title.label = trans.__('%1: compare runs', model.cluster);
    model.changed.connect(() => this.update());
  }

  override dispose(): void {
    this.model.dispose();
    super.dispose();
  }

  protected render(): JSX.Element {
    const { model, trans } = this;
    return (
      <>
        {model.error && <p role="alert">{model.error}</p>}
        {model.table && <Curves model={model} trans={trans} />}
        <Filter model={model} trans={trans} />
        <Table model={model} trans={trans} />
      </>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    this.model.setSeen(seen);
  }

  protected override onActivateRequest(): void {
    this.node.querySelector<HTMLElement>('input:not([type])')?.focus();
  }
}
