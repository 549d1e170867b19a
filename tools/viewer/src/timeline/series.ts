// Turns counters into the lines of the timeline's three graphs.
import type { Response, Session } from "#messages";
import { ask, type Watcher } from "../data/api";
import { allocatorLabel, count, fullSize, printable } from "../format";
import { colourOf, twinOf, usedAllocators, withThoseOf, type Subject } from "../session/subject";
import { splitList, type View } from "../view";
import { lengthOf, timeText, type Span } from "./window";

/** An entry of the legend: an allocator, or one of the OS's totals. */
export interface Source {
  id: string;
  name: string;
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

/** The allocators to graph: the chosen one, or else those with the highest peaks, in the session's order. */
export function graphedAllocators(session: Session, view: Pick<View, "allocator" | "hide">): Session["allocators"] {
  const used = usedAllocators(session);
  if (view.allocator) return used.filter(({ allocator }) => allocator === view.allocator);
  const candidates = used.filter(({ allocator }) => !allocator.startsWith("heap:"));
  const highest = [...candidates].sort((a, b) => Number(b.peakBytes - a.peakBytes)).slice(0, MAX_ALLOCATORS);
  return candidates.filter((allocator) => highest.includes(allocator));
}

export function sourcesOf(
  session: Session,
  view: Pick<View, "allocator" | "hide">,
  counters?: Response,
  before?: Session,
): Source[] {
  const hidden = splitList(view.hide);
  const graphed = withThoseOf(graphedAllocators(session, view), before ? graphedAllocators(before, view) : []);
  const allocators = graphed.map(({ allocator, name }) => ({
    id: allocator,
    name,
    label: name ? printable(name) : allocatorLabel(allocator, name),
    colour: colourOf(allocator),
    isHidden: allocator !== view.allocator && hidden.includes(allocator),
  }));
  const totals = (view.allocator ? [] : (counters?.processCounters ?? [])).map(({ name }) => ({
    id: name,
    name,
    label: OS_LABELS[name] ?? name,
    colour: name === "resident" ? "--os-resident" : "--os-private",
    isHidden: hidden.includes(name),
  }));
  return [...allocators, ...totals];
}

/** Nothing, if the session ends before the window starts. */
export function countersQuestion(
  subject: Subject,
  view: View,
  shown: Span,
  following: boolean,
): CountersQuestion | undefined {
  const endNs = Number(subject.session.durationNs);
  if (shown.from && shown.from >= endNs) return undefined;
  return {
    session: subject.word,
    fromTime: following && shown.from ? `-${shown.to - shown.from}ns` : timeText(shown.from),
    toTime: following || shown.to >= endNs ? "" : timeText(shown.to),
    allocators: graphedAllocators(subject.session, view).map(({ allocator }) => allocator),
    bucketCount: MAX_BUCKETS,
  };
}

/** For the unfreed graph, which alone depends on “As of”. Its buckets are about as wide as those of the others. */
export function asOfQuestion(
  subject: Subject,
  view: View,
  shown: Span,
  horizonNs?: number,
): CountersQuestion | undefined {
  const whole = countersQuestion(subject, view, shown, false);
  if (!whole || !view.at || horizonNs === undefined || horizonNs <= shown.from) return undefined;
  const part = Math.min((horizonNs - shown.from) / lengthOf(shown), 1);
  // Which peak “peak” is depends on the allocators that are asked for.
  const atTime = view.at === "peak" && !view.allocator ? timeText(horizonNs) : view.at;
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
    for (const { id, name, label, colour } of sources.filter((source) => !source.isHidden)) {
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
        });
      };
      const counters = twinOf({ allocator: id, name }, answer.counters);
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

export function describe(lane: Lane, line: Line, value: bigint): string {
  if (lane.unit === "rate") return `${count(Math.round(heightOf(lane, line, value)))}/s`;
  return lane.unit === "bytes" ? fullSize(value) : count(value);
}
