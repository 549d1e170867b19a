// The title's frames, as bars whose height is their length.
import type { FrameTotals } from "#messages";
import { FramesQuery_Sort } from "#messages";
import type { Question } from "../data/api";
import { duration } from "../format";
import type { Subject } from "../session/subject";
import { foldedEndNs } from "./folded";
import { lengthOf, placeOf, timeText, type Span } from "./window";

// With more frames than this in sight, each pixel has several, and it is the longest that show.
const MAX_FRAMES = 1500;
const LABEL_PX = 96;
const FRAMES_BEFORE = 8;

export function framesQuestion({ word, session }: Subject, shown: Span, following: boolean): Question | undefined {
  const endNs = Number(session.durationNs);
  if (!session.frameCount || shown.from >= endNs || shown.to <= session.windowFromNs) return undefined;
  // The frame at the left edge starts before it.
  const earlyNs = Math.round(lengthOf(shown) / 8 + (FRAMES_BEFORE * endNs) / Number(session.frameCount));
  const fromNs = following && shown.from ? endNs - 2 * lengthOf(shown) : shown.from && shown.from - earlyNs;
  const wholeTime = following && shown.from ? `-${2 * lengthOf(shown)}ns` : timeText(fromNs);
  const fromTime = session.windowFromNs && fromNs < foldedEndNs(session) ? "window" : wholeTime;
  return {
    session: word,
    selection: { fromTime, toTime: following || shown.to >= endNs ? "" : timeText(shown.to) },
    query: { case: "frames", value: { timesOnly: true, sort: FramesQuery_Sort.DURATION, limit: BigInt(MAX_FRAMES) } },
  };
}

export const spanOfFrame = (frame: FrameTotals): Span => ({
  from: Number(frame.timeNs),
  to: Number(frame.timeNs + frame.durationNs),
});

export function frameAt(frames: FrameTotals[], ns: number): FrameTotals | undefined {
  return frames.find((frame) => spanOfFrame(frame).from <= ns && ns < spanOfFrame(frame).to);
}

export function FrameBars({ frames, shown, widthPx }: { frames: FrameTotals[]; shown: Span; widthPx: number }) {
  const seen = frames.filter((frame) => spanOfFrame(frame).to > shown.from && spanOfFrame(frame).from < shown.to);
  // The last frame runs on through the title's shutdown, which says nothing about hitches.
  const longestNs = Math.max(1, ...seen.filter((frame) => !frame.open).map((frame) => Number(frame.durationNs)));
  const pixelOf = (ns: number) => Math.min(Math.max(((ns - shown.from) / lengthOf(shown)) * widthPx, -2), widthPx + 2);
  const bars = seen.map((frame) => {
    const [left, right] = [pixelOf(spanOfFrame(frame).from), pixelOf(spanOfFrame(frame).to)];
    const width = right - left > 3 ? right - left - 1 : Math.max(right - left, 1);
    return {
      frame,
      width,
      path: `M${left} 1h${width}v${-Math.min(Number(frame.durationNs) / longestNs, 1)}h${-width}z`,
    };
  });
  return (
    <div class="frames" role="img" aria-label="Frames">
      <svg viewBox={`0 0 ${widthPx} 1`} preserveAspectRatio="none">
        <path d={bars.map((bar) => bar.path).join("")} />
      </svg>
      {bars
        .filter((bar) => bar.width > LABEL_PX)
        .map(({ frame }) => (
          <span key={frame.frame} style={placeOf(spanOfFrame(frame), shown)}>
            {String(frame.frame)} · {duration(frame.durationNs)}
          </span>
        ))}
    </div>
  );
}
