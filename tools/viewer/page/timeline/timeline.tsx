// The counters over time, on which the user selects a range.
import { useMemo, useRef } from "preact/hooks";
import type { Response } from "#messages";
import type { Question, Selection } from "../data/api";
import { rangeOf } from "../data/selection";
import { useAnswer, useLoaded, type Loaded } from "../data/use_answer";
import { printable } from "../format";
import { viewBefore } from "../session/before";
import type { Subject, SubjectProps } from "../session/subject";
import { toggled, type ViewProps } from "../view";
import { Swatch } from "../widgets/controls";
import { LastAnswer, Pending } from "../widgets/states";
import { useSize } from "../widgets/use_size";
import { Warnings } from "../widgets/warnings";
import { Failures, Gaps, Marks, TimeAxis } from "./events";
import { Folded, widened } from "./folded";
import { frameAt, FrameBars, framesQuestion } from "./frames";
import { Graph, GUTTER_PX } from "./graph";
import { RangeBar } from "./range_bar";
import {
  allocatorSources,
  askCounters,
  asOfQuestion,
  countersQuestion,
  lanesOf,
  processSources,
  type Lane,
  type Source,
} from "./series";
import { Tooltip } from "./tooltip";
import { usePointer } from "./use_pointer";
import { follows, lengthOf, placeOf, timeText, windowOf, zoomOf, type Span } from "./window";

const PLAIN_TIME = /^\d+(\.\d+)?s$/;

/** Where a selection lies. The collector knows marks and frames, and the cheapest query about a range says it. */
function useSpan({ word, session }: Subject, selection: Selection, isWanted: boolean): { span?: Span; error?: string } {
  const { fromTime = "", toTime = "", atTime } = selection;
  const isPlain = !atTime && PLAIN_TIME.test(fromTime) && PLAIN_TIME.test(toTime);
  const query: Question["query"] = session.windowFromNs
    ? { case: "failures", value: {} } // Frames are refused where they are folded.
    : { case: "frames", value: { timesOnly: true, limit: 1n } };
  const { value, error } = useAnswer(
    isWanted && !isPlain ? { session: word, selection, query } : undefined,
    session.live,
  );
  if (!isWanted) return {};
  if (!isPlain)
    return { span: value?.status && { from: Number(value.status.fromNs), to: Number(value.status.toNs) }, error };
  const [from, to] = [Math.round(parseFloat(fromTime) * 1e9), Math.round(parseFloat(toTime) * 1e9)];
  return from <= to && Number.isSafeInteger(to) ? { span: { from, to } } : {};
}

/** Where “As of” lies in a session, and its counters up to there. */
function useAsOf(subject: Subject, allocators: string[], atTime: string, shown: Span) {
  const { span, error } = useSpan(subject, { atTime }, !!atTime);
  const loaded = useLoaded(
    asOfQuestion(subject, allocators, atTime, shown, span?.to),
    askCounters,
    subject.session.live,
  );
  return { ...loaded, horizonNs: span?.to, error: error ?? loaded.error };
}

const warningsOf = (loaded: Loaded<Response>): string[] => loaded.value?.status?.warnings ?? [];

/** A failure too: no tab may tell of it, and the dashed lines would just be missing. */
const warningsBefore = (loaded: Loaded<Response>, label: string): string[] =>
  (loaded.error ? [loaded.error] : warningsOf(loaded)).map((warning) => label + warning);

const isUnfreed = (lane: Lane): boolean => lane.id === "unfreed";

function Legend({ view, change, sources, before }: ViewProps & { sources: Source[]; before?: Subject }) {
  return (
    <span class="legend">
      {before && (
        <span class="faint">
          <Swatch colour="--faint" dashed />
          before: {printable(before.session.name)}
        </span>
      )}
      {sources.map(({ id, label, colour, isHidden }) => (
        <button
          key={id}
          aria-pressed={!isHidden}
          title={`${isHidden ? "Show" : "Hide"} ${id}`}
          onClick={() => {
            change({ hide: toggled(view.hide, id) });
          }}
        >
          <Swatch colour={colour} />
          {label}
        </button>
      ))}
    </span>
  );
}

function LaneNote({ view, change, lane }: ViewProps & { lane: Lane }) {
  if (lane.id === "rate")
    return (
      <span class="faint">allocations{lane.lines.some((line) => line.style === "dotted") && ", and frees dotted"}</span>
    );
  if (lane.id === "usage") return null;
  return (
    <>
      <span class="faint">by when they were made{view.at && `, as of ${printable(view.at)}`}</span>
      <span class="legend">
        <button
          aria-pressed={!view.counts}
          onClick={() => {
            change({ counts: false });
          }}
        >
          Size
        </button>
        <button
          aria-pressed={view.counts}
          onClick={() => {
            change({ counts: true });
          }}
        >
          Count
        </button>
      </span>
    </>
  );
}

export function Timeline(props: SubjectProps) {
  const { view, change, subject, before } = props;
  const { session } = subject;
  const area = useRef<HTMLDivElement>(null);
  const widthPx = useSize(area).width;

  const following = session.live && follows(view.zoom);
  const knownEndNs = Math.max(Number(session.durationNs), Number(before?.session.durationNs ?? 0), 1);
  const asked = windowOf(view.zoom, knownEndNs);
  const { hide, allocator, counts, at } = view;
  const earlierView = before && viewBefore(view, before);
  const allocators = useMemo(
    () => allocatorSources(session, { hide, allocator }, before),
    [session, hide, allocator, before],
  );
  // An allocator that the session never used is asked for all the same, so that the collector can say why.
  const ids = allocators.length || !allocator ? allocators.map(({ id }) => id) : [allocator];
  const idsBefore = allocators.length ? allocators.map(({ idBefore }) => idBefore) : ids;
  const counters = useLoaded(countersQuestion(subject, ids, asked, following), askCounters, session.live);
  const earlier = useLoaded(
    before && countersQuestion(before, idsBefore, asked, false),
    askCounters,
    before?.session.live,
  );
  const frames = useAnswer(framesQuestion(subject, asked, following), session.live).value?.frameTotals ?? [];
  // A live session's window moves with its counters, so that the graphs always reach the edge.
  const endNs =
    following && counters.value?.status && !before ? Math.max(Number(counters.value.status.durationNs), 1) : knownEndNs;
  const shown = windowOf(view.zoom, endNs);

  const selected = useSpan(subject, rangeOf(view), !!(view.from || view.to)).span;
  const beforeRange = { fromTime: earlierView?.beforeFrom, toTime: earlierView?.beforeTo };
  const selectedBefore = useSpan(before ?? subject, beforeRange, !!before && !!(view.beforeFrom || view.beforeTo)).span;
  const { horizonNs, ...countersAsOf } = useAsOf(subject, ids, at, asked);
  const earlierAsOf = useAsOf(before ?? subject, idsBefore, earlierView?.at ?? "", asked);
  const sources = useMemo(
    () => [...allocators, ...processSources({ hide, allocator }, counters.value)],
    [allocators, hide, allocator, counters.value],
  );
  const lanes = useMemo(() => {
    const asOf = at && lanesOf(sources, counts, countersAsOf.value, earlierAsOf.value).find(isUnfreed);
    return lanesOf(sources, counts, counters.value, earlier.value).map((lane) =>
      asOf && isUnfreed(lane) ? asOf : lane,
    );
  }, [sources, counts, at, counters.value, earlier.value, countersAsOf.value, earlierAsOf.value]);

  const show = (span: Span) => {
    change({ zoom: zoomOf(span, endNs) });
  };
  const { hover, dragged, isOnEdge, handlers } = usePointer(area, shown, selected, {
    show,
    select(drawn) {
      const span = drawn && lengthOf(drawn) ? widened(drawn, session, session.historyStepNs) : drawn;
      const range =
        span && lengthOf(span) ? { from: timeText(span.from), to: timeText(span.to) } : { from: "", to: "" };
      // “As of” would leave nothing of a range that lies beyond it.
      change(span && span.from >= (horizonNs ?? Infinity) ? { ...range, at: "" } : range);
    },
    pick(ns) {
      const frame = frameAt(frames, ns);
      if (frame) change({ from: `frame:${frame.frame}`, to: frame.open ? "" : `frame:${frame.frame + 1n}` });
    },
  });

  const place = { shown, widthPx };
  const highlighted = dragged ?? selected;
  const isInSight = (span?: Span): span is Span => !!span && span.to >= shown.from && span.from <= shown.to;
  const hasFlags = session.marks.length + subject.failures.length > 0;
  const isPending = !counters.value && (counters.busy || counters.error !== undefined);
  const labelBefore = view.before === view.session ? "" : "before: ";
  const warnings = [
    ...[counters, countersAsOf].flatMap(warningsOf),
    ...[earlier, earlierAsOf].flatMap((loaded) => warningsBefore(loaded, labelBefore)),
  ];
  return (
    <>
      <RangeBar {...props} shown={shown} endNs={endNs} selected={highlighted} sources={sources} show={show} />
      <LastAnswer loaded={counters} />
      <Warnings warnings={warnings} />
      <div
        class={isOnEdge ? "timeline on-edge" : "timeline"}
        aria-busy={counters.busy || earlier.busy || countersAsOf.busy || earlierAsOf.busy}
        style={{ "--gutter": `${GUTTER_PX}px` }}
        {...handlers}
      >
        {hasFlags && <div class="flags" />}
        {session.frameCount > 0 && (
          <div class="strip" data-lane="frames">
            <span class="faint">Frames</span>
            <FrameBars frames={frames} {...place} />
          </div>
        )}
        {isPending ? (
          <Pending loaded={counters} />
        ) : (
          lanes.map((lane) => (
            <div key={lane.id} class={`lane ${lane.id}`} data-lane={lane.id}>
              <h3>
                {lane.title}
                {(view.filter || view.tag) && <span class="faint">unfiltered</span>}
                <LaneNote view={view} change={change} lane={lane} />
                {lane.id === "usage" && <Legend view={view} change={change} sources={sources} before={before} />}
              </h3>
              <Graph lane={lane} shown={shown} />
            </div>
          ))
        )}
        <TimeAxis {...place} />
        <div class="overlay" ref={area}>
          <Folded session={session} shown={shown} />
          <Gaps gaps={session.gaps} shown={shown} />
          {horizonNs !== undefined && horizonNs <= shown.to && (
            <div class="beyond" style={placeOf({ from: horizonNs, to: shown.to }, shown)} />
          )}
          {isInSight(selectedBefore) && (
            <div class="selected before" role="img" aria-label="Range before" style={placeOf(selectedBefore, shown)}>
              <span class="faint">before</span>
            </div>
          )}
          {isInSight(highlighted) && <div class="selected" style={placeOf(highlighted, shown)} />}
          <Marks {...props} {...place} />
          <Failures {...props} {...place} />
          {hover && (
            <Tooltip
              {...hover}
              lane={lanes.find((lane) => lane.id === hover.lane)}
              frames={frames}
              gaps={session.gaps}
              shown={shown}
            />
          )}
        </div>
      </div>
    </>
  );
}
