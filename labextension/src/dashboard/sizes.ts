/** The sizes of panes in a dock, as shares of the whole, so that they suit any window. */

import type { DockLayout, Widget } from '@lumino/widgets';

type Area = DockLayout.AreaConfig;
type Side = 'width' | 'height';

export type Size = Record<Side, number>;

const WHOLE: Size = { width: 1, height: 1 };

/** What is kept of a split for each part that holds no plot, such as the notebook. */
const SMALLEST_SHARE = 0.1;

const sum = (values: number[]): number => values.reduce((a, b) => a + b, 0);

const sideOf = ({ orientation }: DockLayout.ISplitAreaConfig): Side =>
  orientation === 'horizontal' ? 'width' : 'height';

/** Each widget of the dock, with its size. */
export function measure(area: Area, size = WHOLE): [Widget, Size][] {
  if (area.type === 'tab-area') {
    return area.widgets.map(widget => [widget, size]);
  }
  const side = sideOf(area);
  return area.children.flatMap((child, index) => {
    const share = (area.sizes[index] ?? 0) / sum(area.sizes) || 1 / area.children.length;
    return measure(child, { ...size, [side]: size[side] * share });
  });
}

/** The dock with these sizes, as far as they fit. Parts that ask for none share the rest. */
export function resize(dock: Area, wanted: (widget: Widget) => Partial<Size> | undefined): Area {
  // 0 where the area does not say.
  const extent = (area: Area, side: Side): number => {
    if (area.type === 'tab-area') {
      return Math.max(0, ...area.widgets.map(widget => wanted(widget)?.[side] ?? 0));
    }
    const parts = area.children.map(child => extent(child, side));
    if (sideOf(area) !== side) {
      return Math.max(...parts);
    }
    return parts.includes(0) ? 0 : sum(parts);
  };

  const fit = (area: Area, size: Size): Area => {
    if (area.type === 'tab-area') {
      return area;
    }
    const side = sideOf(area);
    const asked = area.children.map(child => extent(child, side) / size[side]);
    const others = asked.map((share, index) => (share ? 0 : (area.sizes[index] ?? 1)));
    const rest = Math.max(1 - sum(asked), SMALLEST_SHARE * others.filter(Boolean).length);
    const shares = asked.map(
      (share, index) => share || (rest * (others[index] ?? 0)) / sum(others),
    );
    const sizes = shares.map(share => share / sum(shares));
    const children = area.children.map((child, index) =>
      fit(child, { ...size, [side]: size[side] * (sizes[index] ?? 1) }),
    );
    return { ...area, sizes, children };
  };

  return fit(dock, WHOLE);
}
