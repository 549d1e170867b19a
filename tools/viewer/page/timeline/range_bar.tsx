// The toolbar above the timeline: the selected range as text, and the zoom.
import { duration, size, withError } from "../format";
import type { SubjectProps } from "../session/subject";
import { NO_RANGE } from "../view";
import { Switch, TimeField } from "../widgets/controls";
import { graphedAllocators, type Source } from "./series";
import { follows, lengthOf, scaled, shifted, zoomOf, type Span } from "./window";

interface Props extends SubjectProps {
  shown: Span;
  endNs: number;
  selected?: Span;
  sources: Source[];
  show: (span: Span) => void;
}

const MARGIN = 1.1;

export function RangeBar({ view, change, subject, shown, endNs, selected, sources, show }: Props) {
  const [highest] = graphedAllocators(subject.session, view)
    .filter(({ allocator }) => sources.some((source) => source.id === allocator && !source.isHidden))
    .sort((a, b) => Number(b.peakBytes - a.peakBytes));
  const jumpToPeak = () => {
    if (!highest) return;
    const centred = shifted(shown, Number(highest.peakNs) - (shown.from + shown.to) / 2);
    change({ from: "", to: "", at: `peak:${highest.allocator}`, zoom: zoomOf(centred, endNs) });
  };
  const follow = (on: boolean) => {
    change({ zoom: on ? `-${lengthOf(shown)}` : `${shown.from}-${shown.to}` });
  };
  return (
    <div class="bar wraps">
      <TimeField
        label="From"
        value={view.from}
        placeholder="start"
        onChange={(from) => {
          change({ from });
        }}
      />
      <TimeField
        label="To"
        value={view.to}
        placeholder="end"
        onChange={(to) => {
          change({ to });
        }}
      />
      <TimeField
        label="As of"
        value={view.at}
        placeholder="end"
        onChange={(at) => {
          change({ at });
        }}
      />
      {view.from || view.to || view.at ? (
        <button
          onClick={() => {
            change(NO_RANGE);
          }}
        >
          Clear
        </button>
      ) : (
        <span class="faint">Drag to select, scroll to zoom</span>
      )}
      {selected && <span class="faint">{duration(BigInt(lengthOf(selected)))} selected</span>}
      <span class="spring" />
      {subject.session.live && (
        <Switch label="Follow" hint="Keep the newest events in sight" on={follows(view.zoom)} onChange={follow} />
      )}
      <button
        disabled={!highest}
        title={
          highest &&
          `Show what was live when ${highest.allocator} reached ${withError(size(highest.peakBytes), highest.peakBytesError, size)}`
        }
        onClick={jumpToPeak}
      >
        Jump to peak
      </button>
      <span class="joined">
        <button
          disabled={!selected}
          onClick={() => {
            if (selected) show(scaled(selected, MARGIN));
          }}
        >
          Zoom to selection
        </button>
        <button
          aria-label="Zoom in"
          title="Zoom in"
          onClick={() => {
            show(scaled(shown, 1 / 2));
          }}
        >
          +
        </button>
        <button
          aria-label="Zoom out"
          title="Zoom out"
          disabled={!view.zoom}
          onClick={() => {
            show(scaled(shown, 2));
          }}
        >
          −
        </button>
        <button
          disabled={!view.zoom}
          onClick={() => {
            change({ zoom: "" });
          }}
        >
          Show all
        </button>
      </span>
    </div>
  );
}
