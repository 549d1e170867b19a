import type { Frame } from "#messages";
import { printable } from "../format";

const LONG_NAME = 72;
const NOT_BRACKETS = /\(anonymous namespace\)|operator(?:\(\)|<=>|<<|>>|->|<|>)|[^]/g;

/** Puts an ellipsis in place of what stands inside each outermost pair of brackets. */
function collapse(name: string, open: string, close: string): string {
  let [result, inside, depth] = ["", "", 0];
  for (const [token] of name.matchAll(NOT_BRACKETS)) {
    if (token === close && depth && --depth === 0) [result, inside] = [result + (inside.length > 3 ? "…" : inside), ""];
    if (depth) inside += token;
    else result += token;
    if (token === open) depth++;
  }
  return result + inside;
}

/** A long C++ name gives up its template arguments, and then its parameters. */
export function shortName(name: string): string {
  let text = name;
  if (text.length > LONG_NAME) text = collapse(text, "<", ">");
  if (text.length > LONG_NAME) text = collapse(text, "(", ")");
  return printable(text);
}

export function FunctionName({ frame }: { frame: Frame }) {
  return (
    <span class="function">
      {shortName(frame.name)}
      {frame.inlined && <small> inlined</small>}
    </span>
  );
}
