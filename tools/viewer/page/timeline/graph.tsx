// Draws one lane. The pointer, the selection and the time axis belong to the timeline around it.
import { useContext, useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { resolveColour, ThemeContext } from "../theme";
import { useSize } from "../widgets/use_size";
import { heightOf, type Lane, type Line } from "./series";
import { roundStep, type Span } from "./window";

export const GUTTER_PX = 68;
const DASHES: Record<Line["style"], number[]> = { filled: [], plain: [], dashed: [5, 3], dotted: [1, 2] };
const OPACITIES: Record<Lane["id"], string> = { usage: "1c", unfreed: "d9", rate: "73" };
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

function tableOf(lane: Lane, line: Line): uPlot.AlignedData {
  const starts = line.values.map((_, i) => line.span.from + i * line.bucketNs).filter((ns) => ns < line.span.to);
  const heights = line.values.slice(0, starts.length).map((value) => heightOf(lane, line, value));
  return [
    [...starts, line.span.to],
    [...heights, heights.at(-1) ?? 0],
  ];
}

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const sizeRank = (bytes: number): number => Math.floor(Math.log2(Math.max(bytes, 1)) / 10);

/** A round figure at or above the highest value, whose half is round too. */
function ceilingOf(unit: Lane["unit"], highest: number): number {
  const magnitude = unit === "bytes" ? 1024 ** sizeRank(highest) : 1;
  const step = Math.max((magnitude * roundStep((10 * highest) / magnitude / 16)) / 10, 1);
  return 2 * step * Math.max(Math.ceil(highest / (2 * step)), 1);
}

function tick(unit: Lane["unit"], value: number, ceiling: number): string {
  if (!value) return "0";
  if (unit !== "bytes") return compact.format(value).replace("B", "G") + (unit === "rate" ? "/s" : "");
  const rank = sizeRank(ceiling);
  return `${Number((value / 1024 ** rank).toFixed(2))} ${SIZE_UNITS[rank] ?? ""}`;
}

function optionsOf(lane: Lane, width: number, height: number): uPlot.Options {
  const series = lane.lines.map(({ colour, style }) => ({
    stroke: resolveColour(colour),
    fill: style === "filled" ? resolveColour(colour) + OPACITIES[lane.id] : undefined,
    dash: DASHES[style].map((length) => length * devicePixelRatio),
    width: lane.id === "usage" ? 1.5 : style === "filled" ? 0 : 1,
    paths: uPlot.paths.stepped?.({ align: 1 }),
    points: { show: false },
  }));
  const axis: uPlot.Axis = {
    size: GUTTER_PX,
    gap: 8,
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    stroke: resolveColour("--faint"),
    grid: { stroke: resolveColour("--line-soft"), width: 1 },
    ticks: { show: false },
    splits: (_plot, _axis, _low, high) => (height < 56 ? [0, high] : [0, high / 2, high]),
    values: (_plot, splits) => splits.map((value) => tick(lane.unit, value, splits.at(-1) ?? 0)),
  };
  return {
    width,
    height,
    padding: [6, 0, 6, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false }, y: { range: (_plot, _low, high) => [0, ceilingOf(lane.unit, high || 0)] } },
    axes: [{ show: false }, axis],
    series: [{}, ...series],
  };
}

export function Graph({ lane, shown: { from, to } }: { lane: Lane; shown: Span }) {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const { width, height } = useSize(holder);
  const theme = useContext(ThemeContext);
  useLayoutEffect(() => {
    if (!holder.current || !width || !lane.lines.length) return undefined;
    const made = new uPlot(
      optionsOf(lane, width, height),
      uPlot.join(lane.lines.map((line) => tableOf(lane, line))),
      holder.current,
    );
    plot.current = made;
    return () => {
      plot.current = undefined;
      made.destroy();
    };
  }, [lane, width, height, theme]);
  useLayoutEffect(() => plot.current?.setScale("x", { min: from, max: to }), [lane, width, height, theme, from, to]);
  return <div class="graph" ref={holder} role="img" aria-label={`${lane.title} graph`} />;
}
