/** Content that is drawn only once it is unfolded. */

import * as React from 'react';

export function Folded(props: { summary: string; children: React.ReactNode }): JSX.Element {
  const [isOpen, setOpen] = React.useState(false);
  return (
    <details className="dask-offload-folded" onToggle={event => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children}
    </details>
  );
}
