import type { Frame } from "#messages";
import { printable, source } from "../format";
import { FunctionName } from "./function_name";

/** A call stack, innermost first. */
export function Stack({ label, stack, frames }: { label: string; stack: number[]; frames: Frame[] }) {
  return (
    <ol class="stack" aria-label={label} tabIndex={0}>
      {stack
        .flatMap((index) => frames[index] ?? [])
        .map((frame, depth) => (
          <li key={depth} title={`${printable(frame.name)}\n${source(frame, true)}`}>
            <FunctionName frame={frame} />
            <span class="faint">{source(frame)}</span>
          </li>
        ))}
    </ol>
  );
}
