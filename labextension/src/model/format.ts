/** Sizes and times for people to read. */

import { TranslationBundle } from '@jupyterlab/translation';

const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const SECONDS_IN: Record<string, number> = { d: DAY, h: HOUR, min: MINUTE, s: 1 };
const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

/** Join the facts that are known into one line. */
export function joinFacts(...facts: (string | false | null | undefined)[]): string {
  return facts.filter(Boolean).join(' · ');
}

/** `2.1 GiB`. Pass `Math.floor` for a limit, so that what is shown can be asked for. */
export function formatBytes(bytes: number, round = Math.round): string {
  let power = 0;
  while (power < SIZE_UNITS.length - 1 && bytes >= 1024 ** (power + 1)) {
    power++;
  }
  return `${round((bytes / 1024 ** power) * 10) / 10} ${SIZE_UNITS[power]}`;
}

/** `11.5 / 40 GiB`, in the unit of the whole. */
export function formatShare(bytes: number, whole: number | null): string {
  if (whole === null) {
    return formatBytes(bytes);
  }
  const text = formatBytes(whole);
  const unit = resolvedBytes(text.replace(/^\S+/, '1'));
  return `${(bytes / unit).toFixed(1)} / ${text}`;
}

/** `1 h 30 min`. From a minute up it is rounded down to whole minutes. */
export function formatDuration(seconds: number, trans: TranslationBundle): string {
  if (seconds < MINUTE) {
    return trans.__('%1 s', Math.max(0, Math.floor(seconds)));
  }
  const days = Math.floor(seconds / DAY);
  const hours = Math.floor((seconds % DAY) / HOUR);
  const minutes = Math.floor((seconds % HOUR) / MINUTE);
  return [
    days && trans.__('%1 d', days),
    hours && trans.__('%1 h', hours),
    minutes && trans.__('%1 min', minutes),
  ]
    .filter(Boolean)
    .join(' ');
}

/** The seconds in a time of a resolved spec, such as `1 h 30 min`. */
export function resolvedSeconds(text: string): number {
  let seconds = 0;
  for (const [, count, unit = ''] of text.matchAll(/(\d+) ([a-z]+)/g)) {
    seconds += Number(count) * (SECONDS_IN[unit] ?? 0);
  }
  return seconds;
}

/** The bytes in a size of a resolved spec, such as `96 GiB`; 0 for anything else. */
export function resolvedBytes(text: string): number {
  const [count, unit = ''] = text.split(' ');
  return SIZE_UNITS.includes(unit) ? Number(count) * 1024 ** SIZE_UNITS.indexOf(unit) : 0;
}

/** How long until Slurm's estimate, or null where that is within a minute or has passed. */
export function formatWait(start: string, now: number, trans: TranslationBundle): string | null {
  const seconds = (Date.parse(start) - now) / 1000;
  return seconds >= MINUTE ? formatDuration(seconds, trans) : null;
}
