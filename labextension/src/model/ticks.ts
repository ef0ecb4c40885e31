/** Where an axis of epochs or steps may have its ticks. */

const WHOLE = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map(n => n * 10 ** power)).flat();
const FRACTIONS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5];

/** The gaps between ticks. Whole, unless parts of an epoch are drawn and few whole ones are in sight. */
export function countingSteps(xs: number[], span: number): number[] {
  return span < 2 && !xs.every(Number.isInteger) ? [...FRACTIONS, ...WHOLE] : WHOLE;
}
