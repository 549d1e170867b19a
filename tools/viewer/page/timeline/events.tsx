// What is drawn across the lanes: the time axis, marks, failed allocations and gaps.
import type { Gap, Mark } from "#messages";
import { counted, exactTime, printable, size, time } from "../format";
import type { SubjectProps } from "../session/subject";
import { NO_FILTERS, NO_RANGE } from "../view";
import { lengthOf, placeOf, roundStep, type Span } from "./window";

interface Place {
  shown: Span;
  widthPx: number;
}

const TICK_PX = 110;
const APART_PX = 5;
const ROOMY_PX = 32; // Lines closer than this would hide the graphs.

const leftOf = (ns: bigint | number, shown: Span) => ({
  left: placeOf({ from: Number(ns), to: shown.to }, shown).left,
});

/** The indexes of the items in the window, without those that would be drawn over the one before. */
function visible(items: { timeNs: bigint }[], { shown, widthPx }: Place): number[] {
  const kept: number[] = [];
  let nextNs = shown.from;
  items.forEach(({ timeNs }, index) => {
    if (timeNs < nextNs || timeNs > shown.to) return;
    kept.push(index);
    nextNs = Number(timeNs) + (APART_PX * lengthOf(shown)) / widthPx;
  });
  return kept;
}

export function TimeAxis({ shown, widthPx }: Place) {
  const stepNs = roundStep((lengthOf(shown) * TICK_PX) / Math.max(widthPx, 1));
  const decimals = Math.max(10 - String(stepNs).length, 0);
  const ticks: number[] = [];
  for (let ns = Math.ceil(shown.from / stepNs) * stepNs; ns < shown.to - stepNs / 3 && ticks.length < 100; ns += stepNs)
    ticks.push(ns);
  return (
    <div class="axis">
      {ticks.map((ns) => (
        <span key={ns} style={leftOf(ns, shown)}>
          {(ns / 1e9).toFixed(decimals)}s
        </span>
      ))}
    </div>
  );
}

/** A mark as a time. A name that ends in "#2" would be read as a count, unless a count follows it. */
function markTime(marks: Mark[], index: number): string {
  const name = marks[index]?.name;
  if (name === undefined) return "";
  if (!name) return exactTime(marks[index]?.timeNs ?? 0n);
  const use = marks.slice(0, index + 1).filter((mark) => mark.name === name).length;
  return use > 1 || name.includes("#") ? `mark:${name}#${use}` : `mark:${name}`;
}

export function Marks({ subject, change, ...place }: SubjectProps & Place) {
  const { marks } = subject.session;
  const indexes = visible(marks, place);
  const isCrowded = indexes.length * ROOMY_PX > place.widthPx;
  return (
    <>
      {indexes.map((index, i) => {
        const { name, timeNs } = marks[index] ?? { name: "", timeNs: 0n };
        const span = { from: Number(timeNs), to: Number(marks[indexes[i + 1] ?? -1]?.timeNs ?? place.shown.to) };
        return (
          <div key={index} class={isCrowded ? "mark crowded" : "mark"} style={placeOf(span, place.shown)}>
            <button
              tabIndex={-1}
              title={`${printable(name)} at ${time(timeNs)}\nClick to select up to the next mark`}
              onClick={() => {
                change({ from: markTime(marks, index), to: markTime(marks, index + 1) });
              }}
            >
              {printable(name)}
            </button>
          </div>
        );
      })}
    </>
  );
}

export function Failures({ subject: { failures }, change, ...place }: SubjectProps & Place) {
  return (
    <>
      {visible(failures, place).map((index) => {
        const failure = failures[index];
        const text =
          failure && `Failed allocation: ${size(failure.size)} from ${failure.allocator} at ${time(failure.timeNs)}`;
        return (
          <div key={index} class="failure" style={leftOf(failure?.timeNs ?? 0, place.shown)}>
            <button
              tabIndex={-1}
              title={text}
              aria-label={text}
              onClick={() => {
                change({ ...NO_RANGE, ...NO_FILTERS, tab: "failures", row: String(index) });
              }}
            >
              !
            </button>
          </div>
        );
      })}
    </>
  );
}

export const spanOfGap = (gap: Gap): Span => ({ from: Number(gap.fromNs), to: Number(gap.toNs) });

export function describeGap(gap: Gap): string {
  return `Gap: ${gap.eventCount ? counted(gap.eventCount, "event") : "events"} lost (${printable(gap.cause).replaceAll("_", " ")})`;
}

export function Gaps({ gaps, shown }: { gaps: Gap[]; shown: Span }) {
  return (
    <>
      {gaps
        .filter((gap) => gap.toNs >= shown.from && gap.fromNs <= shown.to)
        .map((gap, index) => (
          <div
            key={index}
            class="gap"
            role="img"
            aria-label={describeGap(gap)}
            style={placeOf(spanOfGap(gap), shown)}
          />
        ))}
    </>
  );
}
