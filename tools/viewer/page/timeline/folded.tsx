// The part of a session that is folded. There the collector knows only some moments, so times move to the nearest.
import type { Session } from "#messages";
import { time } from "../format";
import { placeOf, type Span } from "./window";

/** Up to where a question may meet the folded part. In a live session, that moves on before the question arrives. */
export function foldedEndNs({ windowFromNs, durationNs, live }: Session): number {
  return Number(live && windowFromNs ? (windowFromNs + durationNs) / 2n : windowFromNs);
}

/** The span, with each end that is folded moved outward to a multiple of the step. */
export function widened(span: Span, session: Session, stepNs: bigint): Span {
  const [endNs, step] = [foldedEndNs(session), Number(stepNs)];
  return {
    from: span.from < endNs ? Math.floor(span.from / step) * step : span.from,
    to: span.to < endNs ? Math.ceil(span.to / step) * step : span.to,
  };
}

export function Folded({ session: { windowFromNs }, shown }: { session: Session; shown: Span }) {
  if (windowFromNs <= shown.from) return null;
  const text = `Folded before ${time(windowFromNs)}`;
  return (
    <div class="folded" role="img" aria-label={text} style={placeOf({ from: 0, to: Number(windowFromNs) }, shown)}>
      <span class="faint">{text}</span>
    </div>
  );
}
