/** Works out where inserted code goes in a text, and how it is indented. */

export interface Placement {
  offset: number;
  text: string;
}

interface Statement {
  start: number;
  end: number;
  /** Without its comments. */
  code: string;
  /** A bracket or a string of it is never closed. */
  isOpen: boolean;
}

/** A comment, a string, a line's continuation, or one character. */
const TOKEN = /#.*|("""|''')(?:\\[^]|[^])*?(\1|$)|(["'])(?:\\[^]|.)*?(?:\3|(?=\n)|$)|\\\n|[^]/y;
/** IPython takes the rest of such a line as it is. */
const MAGIC = /[ \t]*[%!].*/y;

/** Python's logical lines. Blank ones count. */
function statementsIn(source: string): Statement[] {
  const statements: Statement[] = [];
  for (let at = 0; at <= source.length; at++) {
    const start = (MAGIC.lastIndex = at);
    let code = MAGIC.exec(source)?.[0] ?? '';
    let [depth, isInString] = [0, false];
    at += code.length;
    while (at < source.length && (source[at] !== '\n' || depth > 0)) {
      TOKEN.lastIndex = at;
      const [token = ' ', opener, closer] = TOKEN.exec(source) ?? [];
      depth += Number(/^[([{]$/.test(token)) - Number(/^[)\]}]$/.test(token));
      isInString = !!opener && !closer;
      code += token.startsWith('#') ? '' : token;
      at += token.length;
    }
    statements.push({ start, end: at, code, isOpen: depth > 0 || isInString });
  }
  return statements;
}

const indentOf = (text: string): string => /^[ \t]*/.exec(text)?.[0] ?? '';

/**
 * Where and how to add code to `source`, for a cursor at offset `cursor`.
 *
 * The code gets lines of its own, indented as the cursor's statement is. A cursor inside a
 * statement puts it after that, since cutting one in two would break both.
 */
export function place(source: string, cursor: number, code: string): Placement {
  const statements = statementsIn(source);
  const at = statements.findIndex(({ end }) => cursor <= end);
  const here = statements[at] ?? { start: 0, end: source.length, code: source, isOpen: false };
  const indent = indentOf(source.slice(here.start));
  const indented = (by: string): string => by + code.trimEnd().replace(/\n/g, `\n${by}`);
  if (here.start + indent.length === here.end) {
    return { offset: here.end, text: indented(indent).slice(indent.length) };
  }
  // Nothing may stand in front of these.
  const isBound = /^\s*(%%|(else|elif|except|finally)\b)/.test(here.code);
  const isDecorator = (statement?: Statement): boolean => /^\s*@/.test(statement?.code ?? '');
  if (here.isOpen || isDecorator(here) || (cursor <= here.start + indent.length && !isBound)) {
    let first = at;
    while (isDecorator(statements[first - 1])) {
      first--;
    }
    return { offset: statements[first]?.start ?? 0, text: `${indented(indent)}\n` };
  }
  const below = indentOf(statements.slice(at + 1).find(each => each.code.trim())?.code ?? '');
  const inBlock = below.length > indent.length ? below : `${indent}    `;
  return { offset: here.end, text: `\n${indented(/:\s*$/.test(here.code) ? inBlock : indent)}` };
}
