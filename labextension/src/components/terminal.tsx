/** Shows a log's lines, with JupyterLab's own colours and links. */

import { Sanitizer } from '@jupyterlab/apputils';
import { renderText } from '@jupyterlab/rendermime';
import * as React from 'react';

const sanitizer = new Sanitizer();

/** `first` numbers the first line, so that those that stay are left alone, and stay selected. */
export function TerminalLines(props: { lines: string[]; first?: number }): JSX.Element {
  const { lines, first = 0 } = props;
  return (
    <>
      {lines.map((source, index) =>
        source.includes('\x1b') || source.includes('://') ? (
          <RenderedLine key={`${first + index} ${source}`} source={source} />
        ) : (
          <div key={first + index}>{`${source}\n`}</div>
        ),
      )}
    </>
  );
}

const RenderedLine = React.memo(function RenderedLine({ source }: { source: string }) {
  const host = React.useRef<HTMLDivElement>(null);
  React.useLayoutEffect(() => {
    if (host.current) {
      void renderText({ host: host.current, sanitizer, source: `${source}\n` });
    }
  }, [source]);
  return <div ref={host} className="jp-RenderedText" />;
});

/** A box that stays scrolled to its end as it fills, unless the reader has scrolled up. */
export function Followed(props: React.HTMLAttributes<HTMLDivElement>): JSX.Element {
  const { children, ...rest } = props;
  const box = React.useRef<HTMLDivElement>(null);
  const follows = React.useRef(true);
  const lastTop = React.useRef(0);

  // By its size and not at each render, since JupyterLab may fill a line a frame later.
  React.useLayoutEffect(() => {
    const { current } = box;
    const observer = new ResizeObserver(() => {
      if (current && follows.current) {
        current.scrollTop = current.scrollHeight;
      }
    });
    observer.observe(current?.firstElementChild as Element);
    return () => observer.disconnect();
  }, []);

  const onScroll = ({ currentTarget }: React.UIEvent): void => {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 20;
    follows.current = isAtEnd || (follows.current && scrollTop >= lastTop.current);
    lastTop.current = scrollTop;
  };

  return (
    <div ref={box} tabIndex={0} onScroll={onScroll} {...rest}>
      <div className="dask-offload-terminal">{children}</div>
    </div>
  );
}
