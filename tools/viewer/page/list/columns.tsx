// The columns of the two flat lists.
import type { ComponentChildren } from "preact";
import { AllocationsQuery_Sort as Sort, type Allocation } from "#messages";
import { counted, exactSize, exactTime, hex, printable, size, time } from "../format";
import { colourOf } from "../session/subject";
import { Swatch } from "../widgets/controls";
import { Cell, FigureCell, type GridColumn } from "../widgets/grid";

export interface ListColumn extends GridColumn {
  sort?: Sort;
  cell: (row: Allocation) => ComponentChildren;
}

export const threadLabel = ({ thread, threadName }: { thread: number; threadName: string }): string =>
  threadName ? `${thread} ${printable(threadName)}` : String(thread);
export const hasUserData = (allocator: string): boolean => allocator.startsWith("custom:");
export const standsFor = ({ standsForCount, standsForBytes }: Allocation): string | false =>
  standsForCount > 0n && `~${size(standsForBytes)} in ~${counted(standsForCount, "allocation")}`;

function column(
  id: string,
  title: string,
  width: string,
  sort: Sort | undefined,
  cell: ListColumn["cell"],
  numeric = false,
): ListColumn {
  return { id, title, width, sort, sortable: sort !== undefined, cell, numeric };
}

function sizeColumn(id: string, title: string, width: string, sort: Sort, of: (row: Allocation) => bigint): ListColumn {
  return column(
    id,
    title,
    width,
    sort,
    (row) => <FigureCell text={size(of(row))} exact={exactSize(of(row))} tone={of(row) ? "" : "faint"} />,
    true,
  );
}

const text = (content: string) => <Cell title={content}>{content}</Cell>;

const ID = column("id", "ID", "84px", undefined, (row) => <Cell class="numeric faint">{String(row.id)}</Cell>, true);
const TIME = column(
  "time",
  "Time",
  "100px",
  Sort.TIME,
  (row) => (
    <Cell class="numeric" title={exactTime(row.timeNs)}>
      {time(row.timeNs)}
    </Cell>
  ),
  true,
);
const THREAD = column("thread", "Thread", "minmax(72px, 1.5fr)", Sort.THREAD, (row) => text(threadLabel(row)));
const ADDRESS = column(
  "address",
  "Address",
  "136px",
  Sort.ADDRESS,
  (row) => <Cell class="numeric code">{hex(row.address)}</Cell>,
  true,
);
const SIZE = sizeColumn("size", "Size", "84px", Sort.SIZE, (row) => row.size);
const UNFREED = sizeColumn("unfreed_bytes", "Unfreed", "88px", Sort.UNFREED_BYTES, (row) => row.unfreedBytes);

export const ALLOCATION_COLUMNS: ListColumn[] = [
  ID,
  TIME,
  SIZE,
  UNFREED,
  ADDRESS,
  column("allocator", "Allocator", "minmax(108px, 1fr)", Sort.ALLOCATOR, (row) => (
    <Cell title={row.allocator}>
      <Swatch colour={colourOf(row.allocator)} />
      {printable(row.allocatorName) || row.allocator}
    </Cell>
  )),
  column("user_data", "User Data", "minmax(92px, 1fr)", Sort.USER_DATA, (row) => (
    <Cell class="code" title={hex(row.userData)}>
      {hasUserData(row.allocator) && hex(row.userData)}
    </Cell>
  )),
  THREAD,
  column("tag", "Tag", "minmax(60px, 1fr)", undefined, (row) => text(printable(row.tag))),
];

const STANDS_FOR = column(
  "stands_for",
  "Stands For",
  "104px",
  undefined,
  (row) => (
    <Cell class="numeric" title={standsFor(row) || undefined}>
      {row.standsForCount > 0n && `~${size(row.standsForBytes)}`}
    </Cell>
  ),
  true,
);

export const SAMPLED_COLUMNS = ALLOCATION_COLUMNS.flatMap((each) => (each === SIZE ? [SIZE, STANDS_FOR] : [each]));

export const VIRTUAL_COLUMNS: ListColumn[] = [
  ID,
  TIME,
  SIZE,
  UNFREED,
  sizeColumn(
    "unfreed_reserved_bytes",
    "Still Reserved",
    "116px",
    Sort.UNFREED_RESERVED_BYTES,
    (row) => row.unfreedReservedBytes,
  ),
  ADDRESS,
  column("flags", "Call and Flags", "minmax(136px, 4fr)", Sort.FLAGS, (row) => (
    <Cell title={row.flags.join(" | ")}>
      {row.call} <span class="faint code">{row.flags.join(" | ")}</span>
    </Cell>
  )),
  THREAD,
];
