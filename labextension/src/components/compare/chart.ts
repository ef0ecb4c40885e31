/** Draws curves with uPlot. This module is loaded when the first chart is shown. */

import uPlot from 'uplot';
import 'uplot/dist/uPlot.min.css';

import { Curve } from '../../api/types';
import { countingSteps } from '../../model/ticks';

export interface Line extends Curve {
  label: string;
  colour: string;
}

const HEIGHT = 280;

function short(value: number, digits: number): string {
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size >= 1e7 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}

/** The gaps between ticks, in powers of ten. Whole ones give round numbers. */
function logSteps(_: uPlot, __: number, least: number, most: number): number[] {
  const fractions = most - least < 2 ? [0.0002, 0.001, 0.005, 0.02, 0.1, 0.2, 0.5] : [];
  return [...fractions, 1, 2, 5, 10, 20, 50, 100];
}

/** Fills the width of its node, and follows that and JupyterLab's theme. */
export class Chart {
  private plot: uPlot | null = null;
  private shape = '';
  private isZoomed = false;
  private readonly resizes = new ResizeObserver(() => this.plot?.setSize(this.size));

  constructor(private readonly node: HTMLElement) {
    this.resizes.observe(node);
  }

  /** New values of the same lines keep the zoom, and the lines that the legend has hidden. */
  draw(lines: Line[], axis: string, isLogarithmic: boolean): void {
    // uPlot's own logarithmic scale freezes the page on a value such as 1e-40.
    const [toHeight, toValue] = isLogarithmic
      ? [Math.log10, (y: number) => 10 ** y]
      : [Number, Number];
    const drawable = (y: number | string): number | null =>
      typeof y === 'number' && Number.isFinite(toHeight(y)) ? toHeight(y) : null;
    const data = uPlot.join(lines.map(({ x, y }) => [x, y.map(drawable)]));
    const [text, grid] = ['--jp-ui-font-color1', '--jp-border-color2'].map(name =>
      getComputedStyle(this.node).getPropertyValue(name),
    );
    const shape = JSON.stringify([lines.map(l => [l.label, l.colour]), axis, isLogarithmic, text]);
    if (this.plot && shape === this.shape) {
      this.plot.setData(data, !this.isZoomed);
      this.plot.redraw(this.isZoomed);
      return;
    }
    const look = { stroke: text, grid: { stroke: grid, width: 1 }, ticks: { show: false } };
    const value = (_: uPlot, y: number | null): string =>
      typeof y === 'number' ? short(toValue(y), 6) : '';
    const ticks = (_: uPlot, ys: number[]): string[] =>
      ys.map(y => short(toValue(y), isLogarithmic ? 4 : 6));
    const steps = ({ data }: uPlot, _: number, least: number, most: number): number[] =>
      countingSteps(Array.from(data[0]), most - least);
    const options: uPlot.Options = {
      ...this.size,
      scales: { x: { time: false } },
      axes: [
        { ...look, size: 26, label: axis, labelSize: 20, incrs: steps },
        { ...look, size: 70, values: ticks, ...(isLogarithmic && { incrs: logSteps }) },
      ],
      series: [
        { label: axis, value: (_, x: number | null) => x ?? '' },
        ...lines.map(({ label, colour }) => ({ label, value, stroke: colour, width: 2 })),
      ],
      hooks: { setSelect: [({ select }) => void (this.isZoomed ||= select.width > 0)] },
    };
    this.plot?.destroy();
    this.plot = new uPlot(options, data, this.node);
    this.plot.over.addEventListener('dblclick', () => (this.isZoomed = false));
    this.shape = shape;
    this.isZoomed = false;
  }

  dispose(): void {
    this.resizes.disconnect();
    this.plot?.destroy();
  }

  private get size(): { width: number; height: number } {
    return { width: this.node.clientWidth, height: HEIGHT };
  }
}
