/** Works out where inserted code goes in a text, and how it is indented. */

export interface Placement {
  offset: number;
  text: string;
}

/**
 * Where and how to add code to `source`, for a cursor at offset `cursor`.
 *
 * The code gets lines of its own, indented as the cursor's line is. A cursor inside a line puts
 * it after that line, since cutting a statement in two would break both.
 */
export function place(source: string, cursor: number, code: string): Placement {
  const start = source.slice(0, cursor).lastIndexOf('\n') + 1;
  const [line = ''] = source.slice(start).split('\n', 1);
  const indent = line.slice(0, line.length - line.trimStart().length);
  const text = code.trimEnd().replace(/\n/g, `\n${indent}`);
  const end = start + line.length;
  if (line === indent) {
    return { offset: end, text };
  }
  return cursor <= start + indent.length
    ? { offset: start, text: `${indent}${text}\n` }
    : { offset: end, text: `\n${indent}${text}` };
}
