/** Running text in a narrow column. */

import * as React from 'react';

/** Such as `96 GiB`, `1 h 30 min` or `2 × a100`. */
const QUANTITY = /(\b\d[\d.,]{0,11} (?:× )?\p{L}[\p{L}\d]{0,11}(?: \d\d? (?:h|min|s)\b)?)/u;

/** Text in which no line breaks between a number and its unit. It is copied as it was given. */
export function Words({ text }: { text: string }): JSX.Element {
  return (
    <>
      {text.split(QUANTITY).map((part, index) =>
        index % 2 ? (
          <span key={index} className="dask-offload-quantity">
            {part}
          </span>
        ) : (
          part
        ),
      )}
    </>
  );
}

/** Quiet text, a line each. Those that are not known are left out. */
export function Remarks({ lines }: { lines: (string | false | null)[] }): JSX.Element | null {
  const known = lines.filter((line): line is string => Boolean(line));
  return known.length ? (
    <div className="dask-offload-muted">
      {known.map((line, index) => (
        <p key={index}>
          <Words text={line} />
        </p>
      ))}
    </div>
  ) : null;
}

/** Figures that change, each held to its side of one line, so that neither moves the other. */
export function Figures({ left, right }: { left: string; right: string }): JSX.Element {
  return (
    <p className="dask-offload-row dask-offload-muted">
      <span className="dask-offload-grow dask-offload-line" title={left}>
        {left}
      </span>{' '}
      <span className="dask-offload-quantity">{right}</span>
    </p>
  );
}
