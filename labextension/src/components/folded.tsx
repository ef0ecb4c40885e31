/** Content that is drawn only while it is open, since a cluster may have a thousand jobs. */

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
