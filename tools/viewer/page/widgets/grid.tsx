// A table of any length, of which only the rows on the screen exist.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { clamp, useSize } from "./use_size";

export interface GridColumn {
  id: string;
  title: string;
  width: string; // A track of a CSS grid.
  numeric?: boolean;
  sortable?: boolean;
}

export interface GridRow {
  cells: ComponentChildren;
  selected: boolean;
  level?: number;
  expanded?: boolean;
}

interface Props {
  label: string;
  role?: "grid" | "treegrid";
  columns: GridColumn[];
  sort?: { id: string; descending: boolean; choose: (id: string) => void };
  count: number;
  rows: (first: number, end: number) => GridRow[];
  cursor: number; // The row that the keys move from, or -1.
  revealKey: string; // The cursor is scrolled into view when this changes.
  onCursor: (index: number) => void;
  onKey?: (key: string) => boolean; // Returns whether it took the key.
  onActivate?: (index: number) => void;
  onScroll?: (firstRow: number) => void;
}

const ROW_PX = 24;
const HEADER_PX = 28;
const SPARE_ROWS = 8;
// A row keeps its place in a layer of this many, so that scrolling moves the layer and paints only the new rows.
const LAYER_ROWS = 1024;
// Browsers cap an element's height, some at 17 M pixels. Past this height, a pixel of scrolling stands for several.
const MAX_HEIGHT_PX = 8_000_000;

function Heading({ column, sort }: { column: GridColumn; sort: Props["sort"] }) {
  const order = sort?.id !== column.id ? undefined : sort.descending ? "descending" : "ascending";
  return (
    <div role="columnheader" class={column.numeric ? "numeric" : ""} aria-sort={order}>
      {sort && column.sortable ? (
        <button
          onClick={() => {
            sort.choose(column.id);
          }}
        >
          {column.title}
        </button>
      ) : (
        column.title
      )}
    </div>
  );
}

export function Grid(props: Props) {
  const { label, columns, count, cursor, revealKey, onCursor, onScroll } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const roomPx = Math.max(useSize(scroller).height - HEADER_PX, 0);
  // `offset` is how far down the rows the view is, and `top` is the scroll bar's position for that.
  const [scroll, setScroll] = useState({ offset: 0, top: 0 });
  const heightPx = Math.min(count * ROW_PX, MAX_HEIGHT_PX);
  const maxOffset = Math.max(count * ROW_PX - roomPx, 0);
  const scale = heightPx < MAX_HEIGHT_PX ? 1 : maxOffset / (heightPx - roomPx);
  const offset = Math.min(scroll.offset, maxOffset);

  const scrollTo = (wanted: number) => {
    if (!scroller.current) return;
    const next = clamp(wanted, 0, maxOffset);
    scroller.current.scrollTop = next / scale;
    setScroll({ offset: next, top: scroller.current.scrollTop });
  };
  const followScrollBar = ({ currentTarget: { scrollTop: top } }: { currentTarget: HTMLElement }) => {
    setScroll((before) => (before.top === top ? before : { offset: Math.round(top * scale), top }));
  };
  const turnWheel = (event: WheelEvent) => {
    if (scale === 1 || event.ctrlKey || event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) return;
    event.preventDefault();
    scrollTo(offset + event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : ROW_PX));
  };

  // A list learns its length after its first rows, and a live one grows, so the scale can change under the user.
  const settled = useRef({ scale, revealKey: "" });
  useLayoutEffect(() => {
    if (settled.current.scale !== scale) scrollTo(offset);
    settled.current.scale = scale;
    if (settled.current.revealKey === revealKey || cursor < 0 || cursor >= count || !roomPx) return;
    settled.current.revealKey = revealKey;
    const wholeRows = Math.max(Math.floor(roomPx / ROW_PX), 1);
    scrollTo(clamp(offset, (cursor + 1 - wholeRows) * ROW_PX, cursor * ROW_PX));
  });

  const firstSeen = Math.floor(offset / ROW_PX);
  useLayoutEffect(() => onScroll?.(firstSeen), [onScroll, firstSeen]);

  const pressKey = (event: KeyboardEvent) => {
    if (event.target !== event.currentTarget || event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.max(Math.floor(roomPx / ROW_PX) - 1, 1);
    const steps: Record<string, number> = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -count,
      End: count,
    };
    const step = steps[event.key];
    if (step !== undefined) onCursor(clamp(cursor + step, 0, count - 1));
    if (step !== undefined || props.onKey?.(event.key)) event.preventDefault();
  };

  const first = Math.max(firstSeen - SPARE_ROWS, 0);
  const end = Math.min(Math.ceil((offset + roomPx) / ROW_PX) + SPARE_ROWS, count);
  const shiftPx = scale === 1 ? 0 : scroll.top - offset;
  const layerStart = first - (first % LAYER_ROWS);
  const idOf = (index: number) => `${label.replaceAll(" ", "-")}-${index}`;
  return (
    <div
      class="grid"
      ref={scroller}
      role={props.role ?? "grid"}
      tabIndex={0}
      aria-label={label}
      aria-rowcount={count + 1}
      aria-activedescendant={cursor >= first && cursor < end ? idOf(cursor) : undefined}
      style={{ "--tracks": columns.map((column) => column.width).join(" "), "--row": `${ROW_PX}px` }}
      onScroll={followScrollBar}
      onWheel={turnWheel}
      onKeyDown={pressKey}
    >
      <div role="row" class="head" aria-rowindex={1} style={{ height: HEADER_PX }}>
        {columns.map((column) => (
          <Heading key={column.id} column={column} sort={props.sort} />
        ))}
      </div>
      <div class="rows" style={{ height: heightPx }}>
        <div role="rowgroup" style={{ transform: `translateY(${layerStart * ROW_PX + shiftPx}px)` }}>
          {props.rows(first, end).map((row, i) => (
            <div
              key={first + i}
              id={idOf(first + i)}
              role="row"
              style={{ top: (first + i - layerStart) * ROW_PX }}
              aria-rowindex={first + i + 2}
              aria-selected={row.selected}
              aria-level={row.level}
              aria-expanded={row.expanded}
              onClick={() => {
                onCursor(first + i);
              }}
              onDblClick={() => props.onActivate?.(first + i)}
            >
              {row.cells}
            </div>
          ))}
        </div>
      </div>
    </div>
  );
}

interface CellProps {
  class?: string;
  title?: string;
  children?: ComponentChildren;
}

export const Cell = (props: CellProps) => <div role="gridcell" {...props} />;

/** A figure, with a bar behind it for its share of some whole. */
export function FigureCell({
  text,
  exact,
  share = 0,
  tone = "",
}: {
  text: string;
  exact: string;
  share?: number;
  tone?: string;
}) {
  return (
    <div role="gridcell" class={`numeric figure ${tone}`} title={exact} style={{ "--share": clamp(share, 0, 1) }}>
      {text}
    </div>
  );
}
