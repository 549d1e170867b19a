// The stretch of time that the timeline shows. Times here are for drawing, so they are plain numbers of nanoseconds.
//
// View.zoom is "FROM-TO", or "-LENGTH" for the end of a session, which follows a live one, or empty for all of it.
import { exactTime } from "../format";
import { clamp } from "../widgets/use_size";

export interface Span {
  from: number;
  to: number;
}

const SHORTEST_NS = 100;

export const lengthOf = (span: Span): number => span.to - span.from;
export const follows = (zoom: string): boolean => !/^\d+-/.test(zoom);
export const timeText = (ns: number): string => exactTime(BigInt(Math.max(Math.round(ns), 0)));

/** Moves the span into the session, and keeps its length if that fits. */
function fit({ from, to }: Span, endNs: number): Span {
  const length = Math.round(clamp(to - from, Math.min(SHORTEST_NS, endNs), endNs));
  const start = Math.round(clamp(from, 0, endNs - length));
  return { from: start, to: start + length };
}

export function windowOf(zoom: string, endNs: number): Span {
  const [, from, to] = /^(\d{0,19})-(\d{1,19})$/.exec(zoom) ?? [];
  if (!to) return { from: 0, to: endNs };
  return fit(from ? { from: Number(from), to: Number(to) } : { from: endNs - Number(to), to: endNs }, endNs);
}

export function zoomOf(span: Span, endNs: number): string {
  const { from, to } = fit(span, endNs);
  return to - from >= endNs ? "" : `${from}-${to}`;
}

/** The span scaled around a moment that stays where it is. */
export function scaled(span: Span, factor: number, around = (span.from + span.to) / 2): Span {
  const allowed = Math.max(factor, SHORTEST_NS / Math.max(lengthOf(span), 1));
  return { from: around - (around - span.from) * allowed, to: around + (span.to - around) * allowed };
}

export const shifted = (span: Span, byNs: number): Span => ({ from: span.from + byNs, to: span.to + byNs });

/** Rounds a moment to as few digits as still tell one pixel from the next. */
export function snap(ns: number, nsPerPixel: number): number {
  const step = 10 ** Math.max(Math.floor(Math.log10(nsPerPixel)), 0);
  return Math.round(ns / step) * step;
}

/** The place of a span in the window, for CSS. */
export function placeOf(span: Span, shown: Span): { left: string; width: string } {
  const [left, right] = [span.from, span.to].map((ns) => 100 * clamp((ns - shown.from) / lengthOf(shown), 0, 1)) as [
    number,
    number,
  ];
  return { left: `${left}%`, width: `${right - left}%` };
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is at least the value. */
export function roundStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}
