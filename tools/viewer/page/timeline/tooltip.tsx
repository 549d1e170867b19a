import type { FrameTotals, Gap } from "#messages";
import { duration } from "../format";
import { Swatch } from "../widgets/controls";
import { describeGap } from "./events";
import { frameAt } from "./frames";
import { bucketAt, describe, type Lane } from "./series";
import { placeOf, timeText, type Span } from "./window";

interface Props {
  ns: number;
  topPx: number;
  lane?: Lane;
  frames: FrameTotals[];
  gaps: Gap[];
  shown: Span;
}

/** The figures under the pointer. */
export function Tooltip({ ns, topPx, lane, frames, gaps, shown }: Props) {
  const frame = frameAt(frames, ns);
  const gap = gaps.find(({ fromNs, toNs }) => fromNs <= ns && ns <= toNs);
  const side = ns > (shown.from + shown.to) / 2 ? "before" : "after";
  return (
    <div class="crosshair" style={{ left: placeOf({ from: ns, to: ns }, shown).left }}>
      <div class={`tooltip ${side}`} role="tooltip" style={{ top: topPx }}>
        <p>
          <b>{timeText(ns)}</b>
          {frame && (
            <span class="faint">
              {" "}
              frame {String(frame.frame)}, {duration(frame.durationNs)}
            </span>
          )}
          {!!frame?.waitNs && <span class="faint">, of which {duration(frame.waitNs)} waiting for the agent</span>}
        </p>
        {gap && <p class="problem">{describeGap(gap)}</p>}
        {lane?.lines.map((line) => {
          const value = line.values[bucketAt(line, ns)];
          return (
            value !== undefined && (
              <div key={line.label}>
                <span>
                  <Swatch colour={line.colour} dashed={line.style === "dashed" || line.style === "dotted"} />
                  {line.label}
                </span>
                <span class="numeric">{describe(lane, line, value, bucketAt(line, ns))}</span>
              </div>
            )
          );
        })}
      </div>
    </div>
  );
}
