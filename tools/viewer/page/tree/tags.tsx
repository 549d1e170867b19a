// The tab with the totals by tag, under each allocator.
import { useMemo, useState } from "preact/hooks";
import type { AllocatorTotals, Response, TagTotals as Entry, Totals } from "#messages";
import { selectionOf } from "../data/selection";
import { useAnswer } from "../data/use_answer";
import { allocatorLabel, printable } from "../format";
import { Filters, NothingSelected, useEmptyTitle } from "../session/filters";
import { colourOf, type SubjectProps } from "../session/subject";
import { linkTo } from "../view";
import { Swatch } from "../widgets/controls";
import { Grid, type GridColumn } from "../widgets/grid";
import { Answer, Empty, Pending } from "../widgets/states";
import { FIGURES, NO_TOTALS, weightOf, type Figure } from "./model";
import { figureWidth, TotalCell } from "./stack_tree";

const INDENT_PX = 14;
const columnsOf = (width: string): GridColumn[] => [
  ...FIGURES.map(({ id, title }) => ({ id, title, width, numeric: true, sortable: true })),
  { id: "tag", title: "Tag", width: "minmax(200px, 1fr)" },
];

interface Row {
  allocator: AllocatorTotals;
  tag?: string; // Empty for the whole allocator, and absent for what has no tag.
  name: string;
  depth: number;
  totals: Totals;
}

const totalsOf = (entry: { totals?: Totals }): Totals => entry.totals ?? NO_TOTALS;

/** It keeps the errors of the whole, which are no smaller than its own. */
const less = (whole: Totals, part: Totals): Totals => ({
  ...whole,
  unfreedBytes: whole.unfreedBytes - part.unfreedBytes,
  unfreedCount: whole.unfreedCount - part.unfreedCount,
  allocatedBytes: whole.allocatedBytes - part.allocatedBytes,
  allocationCount: whole.allocationCount - part.allocationCount,
});

/** Each allocator that has tags, with them and the rest below it. Siblings are sorted. */
function rowsOf(answer: Response, weight: Figure, reverse: boolean): Row[] {
  const sorted = <T extends { totals?: Totals }>(items: T[]) =>
    [...items].sort((a, b) => (reverse ? -1 : 1) * Number(weight.of(totalsOf(b)) - weight.of(totalsOf(a))));
  const nested = new Map<Entry | string, Entry[]>();
  let above: Entry[] = [];
  for (const entry of answer.tags) {
    above = above.filter((other) => other.allocator === entry.allocator && entry.tag.startsWith(`${other.tag}/`));
    const parent = above.at(-1) ?? entry.allocator;
    if (!nested.get(parent)?.push(entry)) nested.set(parent, [entry]);
    above.push(entry);
  }
  const below = (allocator: AllocatorTotals, parent: Entry | undefined, depth: number): Row[] =>
    sorted(nested.get(parent ?? allocator.allocator) ?? []).flatMap((entry) => {
      const name = printable(entry.tag.slice(parent ? parent.tag.length + 1 : 0));
      return [
        { allocator, tag: entry.tag, name, depth, totals: totalsOf(entry) },
        ...below(allocator, entry, depth + 1),
      ];
    });
  return sorted(answer.allocators).flatMap((allocator) => {
    const totals = totalsOf(allocator);
    const rest = nested.get(allocator.allocator)?.map(totalsOf).reduce(less, totals);
    if (!rest) return [];
    return [
      { allocator, tag: "", name: allocatorLabel(allocator.allocator, allocator.name), depth: 0, totals },
      ...below(allocator, undefined, 1),
      ...(rest.allocationCount ? [{ allocator, name: "(no tag)", depth: 1, totals: rest }] : []),
    ];
  });
}

/** Only a session that has no tags at all is told how to get some. */
function NoTags(props: SubjectProps & { answer: Response }) {
  const { subject, answer } = props;
  const query = { case: "tags", value: { depth: 1, limit: 1n } } as const;
  const whole = useAnswer({ session: subject.word, query }, subject.session.live);
  const title = useEmptyTitle("Nothing here was allocated under a tag", answer);
  if (!whole.value) return <Pending loaded={whole} />;
  if (whole.value.tags.length) {
    const hasAllocations = answer.allocators.some((allocator) => totalsOf(allocator).allocationCount);
    return <NothingSelected {...props} what={hasAllocations ? "tagged allocations" : "allocations"} />;
  }
  return (
    <Empty title={title}>
      <p>
        A title says what it allocates for with <code>heapwire_push_tag("level1")</code> and{" "}
        <code>heapwire_pop_tag()</code>.
      </p>
    </Empty>
  );
}

function TagGrid(props: SubjectProps & { answer: Response }) {
  const { view, change, answer } = props;
  const [cursor, setCursor] = useState(-1);
  const weight = weightOf(view);
  const rows = useMemo(
    () => rowsOf(answer, weight, view.reverse).filter((row) => !view.unfreed || row.totals.unfreedBytes),
    [answer, weight, view.unfreed, view.reverse],
  );
  if (!rows.length) return <NoTags {...props} />;
  const linkOf = ({ tag, allocator: { allocator } }: Row) => linkTo({ ...view, tab: "tree", tag, allocator });
  const follow = (index: number) => {
    const row = rows[index];
    if (row?.tag !== undefined) location.hash = linkOf(row);
    return true;
  };
  const nameOf = (row: Row) =>
    row.tag ? (
      <a href={linkOf(row)} tabIndex={-1} title={`Show the stacks of ${printable(row.tag)}`}>
        {row.name}
      </a>
    ) : row.depth ? (
      <span class="faint">{row.name}</span>
    ) : (
      <>
        <Swatch colour={colourOf(row.allocator.allocator)} />
        <b>{row.name}</b>
      </>
    );
  const draw = (first: number, end: number) =>
    rows.slice(first, end).map((row, i) => ({
      selected: first + i === cursor,
      cells: (
        <>
          {FIGURES.map((figure) => (
            <TotalCell
              key={figure.id}
              figure={figure}
              totals={row.totals}
              whole={figure === weight && row.depth ? row.allocator.totals : undefined}
            />
          ))}
          <div role="gridcell" class="name" style={{ "--indent": `${(row.depth + 1) * INDENT_PX}px` }}>
            {nameOf(row)}
          </div>
        </>
      ),
    }));
  return (
    <Grid
      label="Tags"
      columns={columnsOf(figureWidth(props.subject.session))}
      sort={{
        id: weight.id,
        descending: !view.reverse,
        choose: (sort) => {
          change({ sort, reverse: sort === view.sort && !view.reverse });
        },
      }}
      count={rows.length}
      rows={draw}
      cursor={cursor}
      revealKey={String(cursor)}
      onCursor={setCursor}
      onActivate={follow}
      onKey={(key) => key === "Enter" && follow(cursor)}
    />
  );
}

export function TagTotals(props: SubjectProps) {
  const { view, subject } = props;
  const loaded = useAnswer(
    { session: subject.word, selection: selectionOf(view), query: { case: "tags", value: {} } },
    subject.session.live,
  );
  return (
    <>
      <Filters {...props} />
      <Answer loaded={loaded}>{(answer) => <TagGrid {...props} answer={answer} />}</Answer>
    </>
  );
}
