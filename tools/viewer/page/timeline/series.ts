// Turns counters into the lines of the timeline's three graphs.
import type { Response, Session } from "#messages";
import { ask, type Watcher } from "../data/api";
import { count, fullSize, printable, size, withError } from "../format";
import { idBefore, type Before } from "../session/before";
import { colourOf, usedAllocators, type Subject } from "../session/subject";
import { splitList, type View } from "../view";
import { foldedEndNs, widened } from "./folded";
import { lengthOf, timeText, type Span } from "./window";

/** An entry of the legend: an allocator, or one of the OS's totals. */
export interface Source {
  id: string;
  idBefore: string; // In the session that this one is compared with.
  label: string;
  colour: string;
  isHidden: boolean;
}

export interface Line {
  label: string;
  colour: string;
  style: "filled" | "plain" | "dashed" | "dotted";
  span: Span;
  bucketNs: number;
  values: bigint[]; // Per bucket.
  errors?: bigint[]; // Only of estimates. It is empty for counts.
}

export interface Lane {
  id: "usage" | "unfreed" | "rate";
  title: string;
  unit: "bytes" | "count" | "rate";
  lines: Line[];
}

export interface CountersQuestion {
  session: string;
  fromTime: string;
  toTime: string;
  atTime?: string;
  allocators: string[];
  bucketCount: number;
}

// The collector decodes one block for each edge of a bucket, so this is what a zoom into a long session costs.
const MAX_BUCKETS = 240;
const MAX_ALLOCATORS = 8;
const OS_LABELS: Record<string, string> = { resident: "OS resident", private: "OS private" };

/** A link may give an allocator as the commands take it. */
const isChosen = (chosen: string, id: string, name: string): boolean =>
  [id, name, id.replace(/^custom:.*/, "custom")].some((word) => word.toLowerCase() === chosen.toLowerCase());

/** The allocators to graph: the chosen one, or else those with the highest peaks, in the session's order. */
export function graphedAllocators(session: Session, view: Pick<View, "allocator">): Session["allocators"] {
  const used = usedAllocators(session);
  if (view.allocator) return used.filter(({ allocator, name }) => isChosen(view.allocator, allocator, name));
  const candidates = used.filter(({ allocator }) => !allocator.startsWith("heap:"));
  const highest = [...candidates].sort((a, b) => Number(b.peakBytes - a.peakBytes)).slice(0, MAX_ALLOCATORS);
  return candidates.filter((allocator) => highest.includes(allocator));
}

/** In a comparison, what either session would graph. */
export function allocatorSources(session: Session, view: Pick<View, "allocator" | "hide">, before?: Before): Source[] {
  const hidden = splitList(view.hide);
  const source = (id: string, name: string, shownId = id): Source => ({
    id,
    idBefore: before ? idBefore(before, id) : id,
    label: printable(name) || shownId,
    colour: colourOf(shownId),
    isHidden: id !== view.allocator && hidden.includes(id),
  });
  const own = graphedAllocators(session, view).map(({ allocator, name }) => source(allocator, name));
  if (!before) return own;
  const earlier = graphedAllocators(before.session, { allocator: idBefore(before, view.allocator) });
  const others = before.pairs
    .filter(
      (pair) => earlier.some(({ allocator }) => allocator === pair.before) && !own.some(({ id }) => id === pair.after),
    )
    .map((pair) => source(pair.after, pair.name, pair.isGone ? pair.before : pair.after));
  return [...own, ...others];
}

export function processSources(view: Pick<View, "allocator" | "hide">, counters?: Response): Source[] {
  return (view.allocator ? [] : (counters?.processCounters ?? [])).map(({ name }) => ({
    id: name,
    idBefore: name,
    label: OS_LABELS[name] ?? name,
    colour: name === "resident" ? "--os-resident" : "--os-private",
    isHidden: splitList(view.hide).includes(name),
  }));
}

/** Nothing, if the session ends before the window starts. */
export function countersQuestion(
  subject: Subject,
  allocators: string[],
  shown: Span,
  following: boolean,
): CountersQuestion | undefined {
  const endNs = Number(subject.session.durationNs);
  if (shown.from && shown.from >= endNs) return undefined;
  const { from, to } = widened(shown, subject.session, subject.session.counterStepNs);
  const movesOn = following && from > foldedEndNs(subject.session);
  return {
    session: subject.word,
    fromTime: movesOn ? `-${to - from}ns` : timeText(from),
    toTime: following || to >= endNs ? "" : timeText(to),
    allocators,
    bucketCount: MAX_BUCKETS,
  };
}

/** For the unfreed graph, which alone depends on “As of”. Its buckets are about as wide as those of the others. */
export function asOfQuestion(
  subject: Subject,
  allocators: string[],
  atTime: string,
  shown: Span,
  horizonNs?: number,
): CountersQuestion | undefined {
  const whole = countersQuestion(subject, allocators, shown, false);
  if (!whole || !atTime || horizonNs === undefined || horizonNs <= shown.from) return undefined;
  const part = Math.min((horizonNs - shown.from) / lengthOf(shown), 1);
  return { ...whole, atTime, bucketCount: Math.ceil(part * MAX_BUCKETS) };
}

export function askCounters(
  { session, bucketCount, ...selection }: CountersQuestion,
  watcher: Watcher,
): Promise<Response> {
  return ask({ session, selection, query: { case: "counters", value: { bucketCount } } }, watcher);
}

export function lanesOf(sources: Source[], byCount: boolean, after?: Response, before?: Response): Lane[] {
  const usage: Lane = { id: "usage", title: "Memory usage", unit: "bytes", lines: [] };
  const unfreed: Lane = { id: "unfreed", title: "Unfreed allocations", unit: byCount ? "count" : "bytes", lines: [] };
  const rate: Lane = { id: "rate", title: "Event rate", unit: "rate", lines: [] };
  for (const answer of [before, after]) {
    if (!answer?.status) continue;
    const { fromNs, toNs, bucketNs } = answer.status;
    const isBefore = answer === before;
    for (const { id, idBefore, label, colour } of sources.filter((source) => !source.isHidden)) {
      const counters = answer.counters.find(({ allocator }) => allocator === (isBefore ? idBefore : id));
      const errors = {
        usage: counters?.memoryUsageError,
        unfreed: byCount ? [] : counters?.unfreedBytesError,
        rate: [],
      };
      const add = (lane: Lane, values: bigint[] | undefined, style: Line["style"], suffix = "") => {
        if (!values) return;
        const span = { from: Number(fromNs), to: Number(toNs) };
        const text = label + suffix + (isBefore ? ", before" : "");
        lane.lines.push({
          label: text,
          colour,
          style: isBefore ? "dashed" : style,
          span,
          bucketNs: Number(bucketNs),
          values,
          errors: counters?.peakBytesError ? errors[lane.id] : undefined,
        });
      };
      add(usage, counters?.memoryUsage, "filled");
      add(usage, answer.processCounters.find((total) => total.name === id)?.usage, "plain");
      add(unfreed, byCount ? counters?.unfreedCount : counters?.unfreedBytes, "filled");
      add(rate, counters?.allocationCount, "filled", " allocations");
      if (!before) add(rate, counters?.freeCount, "dotted", " frees");
    }
  }
  return [usage, unfreed, rate];
}

export function bucketAt(line: Line, ns: number): number {
  return ns > line.span.to ? -1 : Math.floor((ns - line.span.from) / line.bucketNs);
}

/** The height of a bucket. The last one is cut short, but a rate over its sliver of time would be a spike. */
export function heightOf(lane: Lane, line: Line, value: bigint): number {
  return lane.unit === "rate" ? (Number(value) * 1e9) / line.bucketNs : Number(value);
}

export function describe(lane: Lane, line: Line, value: bigint, bucket: number): string {
  const error = line.errors?.[bucket];
  if (error) return withError(size(value), error, size);
  const tilde = line.errors ? "~" : "";
  if (lane.unit === "rate") return `${tilde}${count(Math.round(heightOf(lane, line, value)))}/s`;
  return lane.unit === "bytes" ? fullSize(value) : tilde + count(value);
}
