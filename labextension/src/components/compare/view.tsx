/** The tab that compares a cluster's runs. */

import { spreadsheetIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { CommandIDs } from '../../commands/ids';
import { CompareModel, TICKED } from '../../model/compare';
import { joinFacts } from '../../model/format';
import { isUnfinished } from '../../model/rules';
import { cellText, idOf, own, Row } from '../../model/run-filter';
import { Button } from '../buttons';
import { Services, ServicesContext, useServices } from '../context';
import { Select } from '../controls';
import { WatchedWidget } from '../watched';
import { colourAt, Curves } from './curves';

const ROWS_AT_A_TIME = 200;

function Table({ model }: { model: CompareModel }): JSX.Element {
  const { commands, trans } = useServices();
  const [shown, setShown] = React.useState(ROWS_AT_A_TIME);
  const { rows, columns, chosen } = model;
  const { sort, reverse } = model.arrangement;
  const ticked = new Set(model.ticked);
  const kinds = { run: undefined, param: trans.__('Param'), metric: trans.__('Metric') };

  const onClick = (run: string, { target }: React.MouseEvent): void => {
    // A drag that has selected text ends in a click too.
    const isMeant = (target as Element).closest('button') ?? getSelection()?.isCollapsed;
    if (isMeant && !(target as Element).closest('td:first-child')) {
      void commands.execute(CommandIDs.showLog, { name: model.cluster, run });
    }
  };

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
            const log = trans.__('Log of run %1', id);
            return (
              <tr key={id} onClick={event => onClick(id, event)}>
                <td>
                  <input
                    type="checkbox"
                    aria-label={trans.__('Curve of run %1', id)}
                    checked={ticked.has(id)}
                    style={place >= 0 ? { accentColor: colourAt(place) } : undefined}
                    onChange={() => void model.toggle(id)}
                  />
                </td>
                {columns.map(({ name, kind }) => (
                  <td key={name} data-kind={kind} title={String(own(row, name) ?? '')}>
                    {name === 'id' ? (
                      <Button look="link" aria-label={log} title={log}>
                        {id}
                      </Button>
                    ) : (
                      cellText(own(row, name))
                    )}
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

function Scope({ model }: { model: CompareModel }): JSX.Element {
  const { trans } = useServices();
  const id = React.useId();
  const names = new Map(model.table?.rows.map(row => [idOf(row), cellText(row.name)]));
  const sweeps = Object.entries(model.table?.sweeps ?? {}).map(([sweep, ids]) => ({
    value: sweep,
    label: trans.__('Sweep %1', sweep),
    detail: joinFacts(
      names.get(ids[0] ?? '')?.split(' ')[0],
      trans._n('%1 run', '%1 runs', ids.length),
    ),
  }));
  return (
    <Select
      id={id}
      aria-label={trans.__('Runs to show')}
      value={model.arrangement.scope}
      choices={[
        { value: '', label: trans.__('All runs') },
        { value: TICKED, label: trans.__('Ticked runs') },
        ...sweeps.reverse(),
      ]}
      onChange={scope => model.arrange({ scope })}
    />
  );
}

/** What narrows the table, and what can be done to the runs that are left in it. */
function Bar({ model }: { model: CompareModel }): JSX.Element {
  const { commands, trans } = useServices();
  const { cluster: name, table, rows } = model;
  const [count, total] = [rows.length, table?.rows.length ?? 0].map(n => n.toLocaleString());
  const unfinished = rows.filter(row => isUnfinished(row.state));
  const action = (command: string, runs: Row[], label: string): JSX.Element | false =>
    runs.length > 0 && (
      <Button
        onClick={() =>
          void commands.execute(command, { name, runs: runs.map(idOf) }).then(() => model.refresh())
        }
      >
        {label}
      </Button>
    );
  return (
    <div className="dask-offload-compare-bar">
      <Scope model={model} />
      <input
        aria-label={trans.__('Filter runs')}
        placeholder={trans.__('Filter, such as: completed loss<0.5')}
        defaultValue={model.arrangement.filter}
        onChange={event => model.arrange({ filter: event.target.value })}
      />
      <span className="dask-offload-muted dask-offload-grow" role="status">
        {table ? trans.__('%1 of %2 runs', count, total) : trans.__('Loading…')}
        {table?.unread ? trans.__(' · logs still being read: %1', table.unread) : ''}
      </span>
      <span className="dask-offload-actions">
        {action(
          CommandIDs.stopRuns,
          unfinished,
          trans._n('Stop %1 Run…', 'Stop %1 Runs…', unfinished.length),
        )}
        {action(
          CommandIDs.deleteRuns,
          rows,
          trans._n('Delete %1 Run…', 'Delete %1 Runs…', rows.length),
        )}
      </span>
    </div>
  );
}

/** A table of params and metrics under the chosen runs' curves. It polls while it is in sight. */
export class CompareView extends WatchedWidget {
  constructor(
    readonly model: CompareModel,
    private readonly services: Services,
  ) {
    super();
    this.addClass('dask-offload-panel');
    this.addClass('dask-offload-compare');
    this.title.icon = spreadsheetIcon;
    this.title.label = services.trans.__('%1: compare runs', model.cluster);
    model.changed.connect(() => this.update());
  }

  override dispose(): void {
    this.model.dispose();
    super.dispose();
  }

  protected render(): JSX.Element {
    const { model, services } = this;
    return (
      <ServicesContext.Provider value={services}>
        {model.error && <p role="alert">{model.error}</p>}
        {model.table && <Curves model={model} trans={services.trans} />}
        <Bar model={model} />
        <Table model={model} />
      </ServicesContext.Provider>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    this.model.setSeen(seen);
  }

  protected override onActivateRequest(): void {
    this.node.querySelector<HTMLElement>('input:not([type])')?.focus();
  }
}
