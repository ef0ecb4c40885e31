/** An arrangement of panes, as the `layout` setting holds it. */

import type { DockLayout, Widget } from '@lumino/widgets';

import { measure, Size } from './sizes';

/** Each plot in the order of opening, and where it goes: beside `ref`, or else the current tab. */
export type Layout = Record<
  string,
  { mode?: DockLayout.InsertMode; ref?: string | null } & Partial<Size>
>;

type Area = DockLayout.AreaConfig;

/** The steps that would arrange the panes in a dock as they are now. */
export function describeLayout(dock: Area, plotOf: (widget: Widget) => string | undefined): Layout {
  const plotsIn = (area: Area): string[] =>
    area.type === 'tab-area'
      ? area.widgets.flatMap(widget => plotOf(widget) ?? [])
      : area.children.flatMap(plotsIn);

  const layout: Layout = {};
  const chain = (plots: string[], mode: DockLayout.InsertMode): void =>
    plots.slice(1).forEach((plot, index) => (layout[plot] = { mode, ref: plots[index] }));

  // An area's first pane fills it at first, so the outer splits must come before the inner.
  const divide = (area: Area): void => {
    if (area.type === 'tab-area') {
      return chain(plotsIn(area), 'tab-after');
    }
    const heads = area.children.flatMap(child => plotsIn(child).slice(0, 1));
    chain(heads, area.orientation === 'horizontal' ? 'split-right' : 'split-bottom');
    area.children.forEach(divide);
  };

  const side = (area: Area): DockLayout.InsertMode => {
    if (area.type === 'tab-area') {
      return 'split-right';
    }
    const holdsPanes = area.children.map(child => plotsIn(child).length > 0);
    const isRow = area.orientation === 'horizontal';
    if (!holdsPanes[0]) {
      return isRow ? 'split-right' : 'split-bottom';
    }
    if (holdsPanes.includes(false)) {
      return isRow ? 'split-left' : 'split-top';
    }
    return 'split-right';
  };

  const [first] = plotsIn(dock);
  if (first) {
    layout[first] = { mode: side(dock), ref: null };
    divide(dock);
  }
  const round = (share: number): number => Math.max(0.01, Math.round(share * 1000) / 1000);
  for (const [widget, { width, height }] of measure(dock)) {
    const plot = plotOf(widget);
    if (plot) {
      layout[plot] = { ...layout[plot], width: round(width), height: round(height) };
    }
  }
  return layout;
}
