/** The curves of the runs that are chosen in a comparison. */

import { TranslationBundle } from '@jupyterlab/translation';
import * as React from 'react';

import { messageOf } from '../../api/client';
import { CompareModel } from '../../model/compare';
import { Select } from '../controls';
import type { Chart, Line } from './chart';

const COLOURS = [
  ...['#4e79a7', '#f28e2c', '#59a14f', '#e15759', '#af7aa1'],
  ...['#76b7b2', '#9c755f', '#ff9da7', '#b6992d', '#86807c'],
];

export const colourAt = (place: number): string => COLOURS[place % COLOURS.length] ?? '';

function Plot(props: {
  lines: Line[];
  axis: string;
  label: string;
  isLogarithmic: boolean;
}): JSX.Element {
  const { lines, axis, label, isLogarithmic } = props;
  const node = React.useRef<HTMLDivElement>(null);
  const [chart, setChart] = React.useState<Chart | null>(null);
  const [error, setError] = React.useState<string | null>(null);
  React.useEffect(() => {
    const loading = import('./chart').then(({ Chart }) => node.current && new Chart(node.current));
    loading.then(setChart, (cause: unknown) => setError(messageOf(cause)));
    return () => void loading.then(made => made?.dispose(), String);
  }, []);
  React.useEffect(() => chart?.draw(lines, axis, isLogarithmic));
  return (
    <>
      {error && <p role="alert">{error}</p>}
      <div ref={node} role="figure" aria-label={label} />
    </>
  );
}

export function Curves(props: {
  model: CompareModel;
  trans: TranslationBundle;
}): JSX.Element | null {
  const { model, trans } = props;
  const { isLogarithmic } = model.arrangement;
  const id = React.useId();
  const { metric, curves } = model;
  if (metric === undefined) {
    const hint = trans.__(
      'None of these runs has printed a metric yet, such as "loss: 0.5" or "loss=0.5".',
    );
    return model.rows.length ? <p className="dask-offload-muted">{hint}</p> : null;
  }
  const axes = {
    step: trans.__('Step'),
    epoch: trans.__('Epoch'),
    count: trans.__('Value number'),
  };
  const lines = curves.map(curve => ({
    ...curve,
    label: trans.__('Run %1', curve.run),
    colour: colourAt(curve.place),
  }));
  return (
    <>
      <div className="dask-offload-compare-bar">
        <label htmlFor={id}>{trans.__('Curves of')}</label>
        <Select
          id={id}
          value={metric}
          choices={model.metrics.map(value => ({ value, label: value }))}
          onChange={value => model.arrange({ metric: value })}
        />
        <label>
          <input
            type="checkbox"
            checked={isLogarithmic}
            onChange={event => model.arrange({ isLogarithmic: event.target.checked })}
          />{' '}
          {trans.__('Log scale')}
        </label>
        {!lines.length && (
          <span className="dask-offload-muted">{trans.__('Tick a run that has this metric.')}</span>
        )}
      </div>
      {/* Steps and epochs cannot share an axis. */}
      {Object.entries(axes)
        .filter(([by]) => lines.some(line => line.by === by))
        .map(([by, axis]) => (
          <Plot
            key={by}
            lines={lines.filter(line => line.by === by)}
            axis={axis}
            label={trans.__('%1 by %2', metric, axis)}
            isLogarithmic={isLogarithmic}
          />
        ))}
    </>
  );
}
