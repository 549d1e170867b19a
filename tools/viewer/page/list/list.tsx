// The tabs with a flat list: of allocations, or of virtual memory calls. Only the rows around the screen are fetched.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { AllocationsQuery_Sort as Sort, type Allocation, type Status } from "#messages";
import { ask, type Question } from "../data/api";
import { selectionOf } from "../data/selection";
import { keyOf, useAnswer, useLoaded } from "../data/use_answer";
import { counted, exactTime, time } from "../format";
import { Filters, NothingSelected } from "../session/filters";
import type { SubjectProps } from "../session/subject";
import { Cell, Grid } from "../widgets/grid";
import { Answer } from "../widgets/states";
import { ALLOCATION_COLUMNS, SAMPLED_COLUMNS, VIRTUAL_COLUMNS } from "./columns";
import { AllocationDetails } from "./details";

// The rows are fetched from one stride above the screen. Any order but time's reads the whole range each time.
const STRIDE_ROWS = 128;
const SORTED_STRIDE_ROWS = 1024;
const STRIDES = 4;

interface Stretch {
  list: string;
  offset: number;
  rows: Allocation[];
  status?: Status;
}

export function AllocationList(props: SubjectProps) {
  const { view, change, subject } = props;
  const virtualCalls = view.tab === "virtual";
  const columns = virtualCalls ? VIRTUAL_COLUMNS : subject.session.sampleBytes ? SAMPLED_COLUMNS : ALLOCATION_COLUMNS;
  const sort = columns.find(({ id }) => id === view.order)?.sort ?? Sort.TIME;
  // Of the folded part, only the unfreed blocks can be listed.
  const skipsFolded = !!subject.session.windowFromNs && !view.from && !view.unfreed;
  const question = (
    more: {
      sort?: Sort;
      descending?: boolean;
      offset?: bigint;
      limit?: bigint;
      count?: boolean;
    },
    range?: Status,
  ): Question => ({
    session: subject.word,
    selection: {
      ...selectionOf(view),
      ...(range && { fromTime: exactTime(range.fromNs), toTime: exactTime(range.toNs) }),
      ...(skipsFolded && { fromTime: "window" }),
    },
    query: { case: "allocations", value: { virtualCalls, unfreedOnly: view.unfreed, ...more } },
  });
  const order = { sort, descending: view.descending };
  const list = keyOf(question(order));

  // New rows would push the selected one away, so a live list keeps the range that it had when that was chosen.
  const [chosenIn, setChosenIn] = useState<Stretch>();
  const held = (view.id || view.row) && chosenIn?.list === list ? chosenIn.status : undefined;
  const growsAbove = subject.session.live && (view.descending || sort !== Sort.TIME);

  const [scrolled, setScrolled] = useState({ list, first: 0 });
  const stride = sort === Sort.TIME ? STRIDE_ROWS : SORTED_STRIDE_ROWS;
  const offset = Math.max(Math.floor((scrolled.list === list ? scrolled.first : 0) / stride) - 1, 0) * stride;
  const loaded = useLoaded(
    question({ ...order, offset: BigInt(offset), limit: BigInt(STRIDES * stride) }, held),
    async (asked, watcher): Promise<Stretch> => {
      const { allocations, status } = await ask(asked, watcher);
      return { list, offset, rows: allocations, status };
    },
    subject.session.live,
  );
  const counting = useAnswer(question({ limit: 1n, count: true }, held), subject.session.live);
  const total = counting.busy ? undefined : counting.value?.status?.totalCount;

  const stretch = loaded.value;
  const rowAt = (index: number) => stretch?.rows[index - stretch.offset];
  // The keys can move to a row that is yet to be fetched. Its id follows.
  const awaitedId = view.row && !view.id && stretch?.list === list ? rowAt(Number(view.row))?.id : undefined;
  const awaitsRow = /^\d+$/.test(view.row) && (total === undefined || BigInt(view.row) < total);
  useLayoutEffect(() => {
    if (awaitedId) change({ id: String(awaitedId) });
  }, [awaitedId, change]);

  // Preact passes over cells that it has seen, so scrolling costs only the new rows.
  const [drawn] = useState(() => new WeakMap<Allocation, ComponentChildren>());
  const draw = (first: number, end: number) =>
    Array.from({ length: end - first }, (_, i) => {
      const row = rowAt(first + i);
      if (!row) return { selected: false, cells: <Cell class="placeholder" /> };
      const cells = drawn.get(row) ?? columns.map((column) => column.cell(row));
      drawn.set(row, cells);
      return { selected: String(row.id) === view.id, cells };
    });
  const cursorIn = ({ offset: start, rows }: Stretch) => {
    const found = rows.findIndex((row) => String(row.id) === view.id);
    return found >= 0 ? start + found : /^\d+$/.test(view.row) ? Number(view.row) : -1;
  };
  const choose = (id: string) => {
    change({
      order: id,
      descending: id === view.order ? !view.descending : id === "size" || id.startsWith("unfreed"),
      row: "",
    });
  };
  // The row's number in the URL belongs to the list that it was chosen in.
  useLayoutEffect(() => {
    if (scrolled.list === list) return;
    setScrolled({ list, first: 0 });
    change({ row: "" });
  }, [scrolled.list, list, change]);
  const [onScroll] = useState(() => (first: number) => {
    setScrolled((before) => ({ ...before, first }));
  });

  return (
    <>
      <Filters {...props}>
        <span class="spring" />
        <span class="faint">
          {total ? counted(total, virtualCalls ? "call" : "allocation") : counting.busy && "Counting…"}
          {!!total && skipsFolded && ` since ${time(subject.session.windowFromNs)}`}
          {held && `, up to ${time(held.toNs)} while one is selected`}
        </span>
      </Filters>
      <div class="beside">
        <Answer loaded={{ ...loaded, busy: loaded.busy && (stretch?.list !== list || !rowAt(scrolled.first)) }}>
          {(shown) =>
            shown.offset + shown.rows.length ? (
              <Grid
                key={shown.list}
                label={virtualCalls ? "Virtual memory calls" : "Allocations"}
                columns={columns}
                sort={{ id: view.order, descending: view.descending, choose }}
                count={Math.max(Number(total ?? 0), shown.offset + shown.rows.length)}
                rows={draw}
                cursor={cursorIn(shown)}
                revealKey={view.row}
                onCursor={(index) => {
                  if (!held) setChosenIn(growsAbove ? shown : undefined);
                  change({ row: String(index), id: String(rowAt(index)?.id ?? ""), free: "" });
                }}
                onScroll={onScroll}
              />
            ) : (
              <NothingSelected {...props} answer={shown} what={virtualCalls ? "virtual memory calls" : "allocations"} />
            )
          }
        </Answer>
        {(view.id || awaitsRow) && <AllocationDetails {...props} />}
      </div>
    </>
  );
}
