/** An arrangement of panes, as the `layout` setting holds it. */

import type { DockLayout, Widget } from '@lumino/widgets';

import { measure, resize, Size } from './sizes';

/**
 * Each plot in the order of opening, and where it goes: beside `ref`, or else beside the user's
 * work. Among tabs, `front` says whether it is the one in sight.
 */
export type Layout = Record<
  string,
  { mode?: DockLayout.InsertMode; ref?: string | null; front?: boolean } & Partial<Size>
>;

type Area = DockLayout.AreaConfig;
type TabArea = DockLayout.ITabAreaConfig;

const tabAreasIn = (area: Area): TabArea[] =>
  area.type === 'tab-area' ? [area] : area.children.flatMap(tabAreasIn);

const widgetsIn = (area: Area): Widget[] => tabAreasIn(area).flatMap(({ widgets }) => widgets);

/** The steps that would arrange the panes in a dock as they are now. */
export function describeLayout(dock: Area, plotOf: (widget: Widget) => string | undefined): Layout {
  const plotsIn = (area: Area): string[] => widgetsIn(area).flatMap(widget => plotOf(widget) ?? []);
  const holdsWork = (area: Area): boolean => widgetsIn(area).some(widget => !plotOf(widget));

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

  const beside = (area: Area, mode: DockLayout.InsertMode): void => {
    const [first] = plotsIn(area);
    if (first) {
      layout[first] = { mode, ref: null };
      divide(area);
    }
  };

  // Each step takes its room from the work, so those at the dock's edges come first.
  const surround = (area: Area): void => {
    if (area.type === 'tab-area') {
      return beside(area, 'tab-after');
    }
    const { children, orientation } = area;
    const at = children.findIndex(holdsWork);
    const isRow = orientation === 'horizontal';
    children.slice(0, at).forEach(child => beside(child, isRow ? 'split-left' : 'split-top'));
    for (const child of children.slice(at + 1).reverse()) {
      beside(child, isRow ? 'split-right' : 'split-bottom');
    }
    children.slice(at, at + 1).forEach(surround);
  };

  if (holdsWork(dock)) {
    surround(dock);
  } else {
    beside(dock, 'split-right');
  }
  const round = (share: number): number => Math.max(0.01, Math.round(share * 1000) / 1000);
  for (const [widget, { width, height }] of measure(dock)) {
    const plot = plotOf(widget);
    const tabs = tabAreasIn(dock).find(({ widgets }) => widgets.includes(widget));
    if (plot && tabs) {
      const front = tabs.widgets.length > 1 && {
        front: tabs.widgets[tabs.currentIndex] === widget,
      };
      layout[plot] = { ...layout[plot], ...front, width: round(width), height: round(height) };
    }
  }
  return layout;
}

/** With no empty area, and no split inside a like one, whose sizes a dock would get wrong. */
function tidied(area: Area): Area | null {
  if (area.type === 'tab-area') {
    return area.widgets.length ? area : null;
  }
  const parts = area.children.flatMap((each, index): [Area, number][] => {
    const [child, size] = [tidied(each), area.sizes[index] ?? 1];
    if (child?.type === 'split-area' && child.orientation === area.orientation) {
      return child.children.map((inner, at) => [inner, size * (child.sizes[at] ?? 1)]);
    }
    return child ? [[child, size]] : [];
  });
  const whole = parts.reduce((sum, [, size]) => sum + size, 0);
  return parts.length > 1
    ? { ...area, children: parts.map(([c]) => c), sizes: parts.map(([, size]) => size / whole) }
    : (parts[0]?.[0] ?? null);
}

/** The dock with the layout's panes around all else that is in it. */
export function applyLayout(
  dock: Area | null,
  layout: Layout,
  paneOf: (plot: string) => Widget | undefined,
): Area | null {
  const steps = new Map<Widget, Layout[string]>();
  for (const [plot, step] of Object.entries(layout)) {
    const pane = paneOf(plot);
    if (pane) {
      steps.set(pane, step);
    }
  }
  const tabsOf = (widgets: Widget[], front?: Widget): TabArea => {
    const currentIndex = Math.max(
      0,
      widgets.findIndex(widget => widget === front),
    );
    return { type: 'tab-area', widgets, currentIndex };
  };
  const withoutPanes = (area: Area): Area =>
    area.type === 'tab-area'
      ? tabsOf(
          area.widgets.filter(widget => !steps.has(widget)),
          area.widgets[area.currentIndex],
        )
      : { ...area, children: area.children.map(withoutPanes) };
  const swap = (area: Area, old: Area, to: Area): Area =>
    area === old
      ? to
      : area.type === 'tab-area'
        ? area
        : Object.assign(area, { children: area.children.map(child => swap(child, old, to)) });

  const work = (dock && tidied(withoutPanes(dock))) ?? tabsOf([]);
  let whole = work;
  for (const [pane, { mode = 'tab-after', ref, front }] of steps) {
    const other = ref ? paneOf(ref) : undefined;
    const host = tabAreasIn(whole).find(({ widgets }) => other && widgets.includes(other));
    const [tabs] = host ? [host] : tabAreasIn(work);
    if (mode.startsWith('split')) {
      const children = [host ?? work, tabsOf([pane])];
      whole = swap(whole, host ?? work, {
        type: 'split-area',
        orientation: /left|right/.test(mode) ? 'horizontal' : 'vertical',
        children: /left|top/.test(mode) ? children.reverse() : children,
        sizes: [0.5, 0.5],
      });
    } else if (tabs) {
      const widgets = [...tabs.widgets];
      const at = host && other ? widgets.indexOf(other) : widgets.length - 1;
      widgets.splice(Math.max(0, mode === 'tab-before' ? at : at + 1), 0, pane);
      Object.assign(tabs, tabsOf(widgets, front ? pane : tabs.widgets[tabs.currentIndex]));
    }
  }
  const arranged = tidied(whole);
  return arranged && resize(arranged, widget => steps.get(widget));
}
