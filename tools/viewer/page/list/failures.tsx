// The tab with the allocations that failed.
import type { Response } from "#messages";
import { selectionOf } from "../data/selection";
import { useAnswer } from "../data/use_answer";
import { allocatorLabel, count, exactSize, exactTime, fullSize, printable, size, time } from "../format";
import { Filters, NothingSelected } from "../session/filters";
import { colourOf, type SubjectProps } from "../session/subject";
import { linkTo, NO_FILTERS, NO_RANGE } from "../view";
import { Swatch } from "../widgets/controls";
import { FunctionName } from "../widgets/function_name";
import { Cell, FigureCell, Grid, type GridColumn } from "../widgets/grid";
import { Stack } from "../widgets/stack";
import { Answer } from "../widgets/states";
import { threadLabel } from "./columns";
import { Facts } from "./details";

const COLUMNS: GridColumn[] = [
  { id: "time", title: "Time", width: "112px", numeric: true },
  { id: "size", title: "Size", width: "100px", numeric: true },
  { id: "allocator", title: "Allocator", width: "minmax(120px, 1fr)" },
  { id: "function", title: "Function", width: "minmax(200px, 3fr)" },
];

function Failures({
  view,
  change,
  answer: { failedAllocations: failures, frames },
}: SubjectProps & { answer: Response }) {
  const cursor = Number(view.row) in failures ? Number(view.row) : 0;
  const chosen = failures[cursor];
  const draw = (first: number, end: number) =>
    failures.slice(first, end).map((failure) => {
      const frame = frames[failure.stack[0] ?? -1];
      return {
        selected: failure === chosen,
        cells: (
          <>
            <Cell class="numeric" title={exactTime(failure.timeNs)}>
              {time(failure.timeNs)}
            </Cell>
            <FigureCell text={size(failure.size)} exact={exactSize(failure.size)} />
            <Cell>
              <Swatch colour={colourOf(failure.allocator)} />
              {allocatorLabel(failure.allocator, failure.allocatorName)}
            </Cell>
            <Cell>{frame && <FunctionName frame={frame} />}</Cell>
          </>
        ),
      };
    });
  return (
    <div class="beside">
      <div class="answer">
        <Grid
          label="Failed allocations"
          columns={COLUMNS}
          count={failures.length}
          rows={draw}
          cursor={cursor}
          revealKey={view.row}
          onCursor={(index) => {
            change({ row: String(index) });
          }}
        />
      </div>
      {chosen && (
        <aside class="details" aria-label="Details">
          <h3>
            Failed allocation
            <span class="spring" />
            <a
              href={linkTo({
                ...view,
                ...NO_RANGE,
                ...NO_FILTERS,
                tab: "tree",
                at: `failure:${chosen.number}`,
                row: "",
              })}
            >
              What was live then?
            </a>
          </h3>
          <div class="story">
            <Facts
              facts={[
                ["Size", fullSize(chosen.size)],
                ["Allocator", allocatorLabel(chosen.allocator, chosen.allocatorName)],
                ["Thread", threadLabel(chosen)],
                ["Tag", printable(chosen.tag)],
                [
                  "Repeat",
                  chosen.repeatCount > 1n && `${count(chosen.repeat)} of ${count(chosen.repeatCount)} from this stack`,
                ],
              ]}
            />
            <Stack label="Stack of the failed allocation" stack={chosen.stack} frames={frames} />
          </div>
        </aside>
      )}
    </div>
  );
}

export function FailureList(props: SubjectProps) {
  const { view, subject } = props;
  const { live, failedAllocationCount } = subject.session;
  const loaded = useAnswer(
    { session: subject.word, selection: selectionOf(view), query: { case: "failures", value: {} } },
    live,
  );
  const listed = loaded.busy ? undefined : loaded.value?.failedAllocations.length;
  return (
    <>
      <Filters {...props} offersUnfreed={false}>
        <span class="spring" />
        <span class="faint">
          {!!listed && `${count(listed)} listed, of ${count(failedAllocationCount)} in the session`}
        </span>
      </Filters>
      <Answer loaded={loaded}>
        {(answer) =>
          answer.failedAllocations.length ? (
            <Failures {...props} answer={answer} />
          ) : (
            <NothingSelected {...props} view={{ ...view, unfreed: false }} answer={answer} what="failed allocations" />
          )
        }
      </Answer>
    </>
  );
}
