/** Works out the lines that a terminal is left with, after progress bars have redrawn them. */

/** Each character of `styles` is the index of the colours of the one below it in `text`. */
interface Line {
  text: string;
  styles: string;
  /** The text with its colours' codes, until the line changes. */
  marked?: string;
}

const ESCAPE = '\x1b';
const RESET = `${ESCAPE}[0m`;
const PLAIN = '\0';
const MOST_STYLES = 1000;
const MOST_CODES = 8;
const WIDEST_MOVE = 1000;

/* eslint-disable no-control-regex -- those characters are what a terminal is about */
/** A control sequence, a title or link, another escape, or a control character but the tab. */
const CONTROL =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\0-\x08\n-\x1f]/g;
const UNFINISHED = /\x1b(?:\[[0-?]{0,64}|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/]?)$/;
/* eslint-enable no-control-regex */

/**
 * JupyterLab's renderer knows colours, but not the moves that nested bars and `ESC [K` make. So
 * this follows the cursor, and gives it lines that hold nothing but text and colours.
 */
export class Terminal {
  /** How many lines were dropped from the top. */
  dropped = 0;
  /** Whether any text was. */
  isCut = false;

  private readonly rows: Line[] = [{ text: '', styles: '' }];
  private readonly styles = [''];
  private codes: string[] = [];
  private style = PLAIN;
  private row = 0;
  private column = 0;
  private unfinished = '';

  /** `capacity` is the most characters to keep. */
  constructor(private readonly capacity = Infinity) {}

  /** Each begins and ends without colour. */
  get lines(): string[] {
    const lines = this.rows.map(line => (line.marked ??= this.mark(line)));
    while (lines[lines.length - 1] === '') {
      lines.pop();
    }
    return lines;
  }

  write(more: string): this {
    const whole = this.unfinished + more;
    this.unfinished = UNFINISHED.exec(whole)?.[0] ?? '';
    const text = whole.slice(0, whole.length - this.unfinished.length);
    let done = 0;
    for (const match of text.matchAll(CONTROL)) {
      this.put(text.slice(done, match.index));
      this.obey(match[2] ?? match[0], match[1] ?? '');
      done = match.index + match[0].length;
    }
    this.put(text.slice(done));
    this.trim();
    return this;
  }

  private get line(): Line {
    while (this.rows.length <= this.row) {
      this.rows.push({ text: '', styles: '' });
    }
    return this.rows[this.row] as Line;
  }

  /** Replace the columns from `start` to `end` of the cursor's line. */
  private replace(start: number, end: number, text: string, style: string): void {
    const { line } = this;
    const splice = (old: string, filler: string, middle: string): string =>
      // Most text is added at the end, where a long line need not be copied.
      start === old.length
        ? old + middle
        : old.slice(0, start).padEnd(start, filler) + middle + old.slice(end);
    this.rows[this.row] = {
      text: splice(line.text, ' ', text),
      styles: splice(line.styles, PLAIN, style.repeat(text.length)),
    };
  }

  private put(text: string): void {
    if (text) {
      this.replace(this.column, this.column + text.length, text, this.style);
      this.column += text.length;
    }
  }

  private obey(action: string, parameters: string): void {
    const count = Math.min(parseInt(parameters) || 1, WIDEST_MOVE);
    switch (action) {
      case '\n':
        [this.row, this.column] = [this.row + 1, 0];
        break;
      case '\r':
        this.column = 0;
        break;
      case '\b':
      case 'D':
        this.column = Math.max(0, this.column - count);
        break;
      case 'C':
        this.column += count;
        break;
      case 'G':
        this.column = count - 1;
        break;
      case 'A':
      case 'F':
        this.row = Math.max(0, this.row - count);
        this.column = action === 'F' ? 0 : this.column;
        break;
      case 'B':
        this.row = Math.min(this.rows.length, this.row + count);
        break;
      case 'K':
        this.erase(parameters);
        break;
      case 'm':
        this.colour(parameters);
    }
  }

  private erase(part: string): void {
    if (part === '1') {
      this.replace(0, this.column + 1, ' '.repeat(this.column + 1), PLAIN);
    } else {
      this.replace(part === '2' ? 0 : this.column, Infinity, '', PLAIN);
    }
  }

  private colour(parameters: string): void {
    const kept = /^0*(;|$)/.test(parameters) ? [] : this.codes.filter(code => code !== parameters);
    this.codes = /^0*$/.test(parameters) ? [] : [...kept, parameters].slice(-MOST_CODES);
    const style = this.codes.map(code => `${ESCAPE}[${code}m`).join('');
    if (!this.styles.includes(style) && this.styles.length < MOST_STYLES) {
      this.styles.push(style);
    }
    this.style = String.fromCharCode(Math.max(0, this.styles.indexOf(style)));
  }

  private mark({ text, styles }: Line): string {
    let marked = '';
    for (let start = 0, end = 1; start < text.length; end++) {
      if (styles[end] !== styles[start]) {
        const style = this.styles[styles.charCodeAt(start)];
        marked += style ? style + text.slice(start, end) + RESET : text.slice(start, end);
        start = end;
      }
    }
    return marked.trimEnd();
  }

  private trim(): void {
    let excess = this.rows.reduce((sum, { text }) => sum + text.length + 1, -1) - this.capacity;
    let count = 0;
    for (; excess > 0 && count < this.rows.length - 1; count++) {
      excess -= (this.rows[count]?.text.length ?? 0) + 1;
    }
    this.rows.splice(0, count);
    this.row = Math.max(0, this.row - count);
    this.dropped += count;
    this.isCut ||= count > 0 || excess > 0;
    const [only] = this.rows;
    if (only && excess > 0) {
      this.rows[0] = { text: only.text.slice(excess), styles: only.styles.slice(excess) };
      this.column = Math.max(0, this.column - excess);
    }
  }
}
