// A tree as rows that open and close, by mouse or keyboard. It serves the stack tree and the comparison.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Loaded } from "../data/use_answer";
import { printable, source } from "../format";
import { colourOf } from "../session/subject";
import { splitList, type ViewProps } from "../view";
import { Swatch } from "../widgets/controls";
import { FunctionName } from "../widgets/function_name";
import { Cell, Grid, type GridColumn } from "../widgets/grid";
import { pathTo, type Node, type TreeAnswer } from "./model";
import { hasChildren, rowsOf, Wish, withWish, type Row } from "./opening";

export interface TreeColumn extends GridColumn {
  cell: (row: Row) => ComponentChildren;
}

const INDENT_PX = 14;
const MAX_INDENT_PX = 420;
const ALL_BUT_THREE_PARTS = /^.+(?=(?:[/\\][^/\\]+){3}$)/;
// Address space and mapped files are large, but cost little.
const SELDOM_THE_CULPRIT = ["reserved", "mapped"];

export type Tree = ReturnType<typeof useTree>;

export function useTree({ view, change }: ViewProps, loaded: Loaded<TreeAnswer>, weigh: (node: Node) => bigint) {
  const roots = loaded.value?.roots;
  const rows = useMemo(() => {
    const sorted = [...(roots ?? [])].sort((a, b) => (view.sort === "name" ? 0 : Number(weigh(b) - weigh(a))));
    return rowsOf(view.reverse ? sorted.reverse() : sorted, view.open, view.reverse);
  }, [roots, view.open, view.sort, view.reverse, weigh]);
  const cursor = useMemo(() => rows.findIndex((row) => row.node.key === view.node), [rows, view.node]);
  const wish = (node: Node, wished: string) => {
    change({ open: withWish(view.open, node, wished), node: node.key });
  };

  // The end of the heaviest path is known only once it has been fetched.
  const [isDescending, setDescending] = useState(false);
  useLayoutEffect(() => {
    if (!isDescending || loaded.busy) return;
    let end = rows[cursor]?.node;
    while (end?.children[0]) end = end.children[0];
    setDescending(false);
    if (end) change({ node: end.key });
  }, [isDescending, loaded.busy, rows, cursor, change]);

  const expandHeaviest = () => {
    const cost = (root: Node) => (SELDOM_THE_CULPRIT.includes(root.allocator) ? -1 : Number(weigh(root)));
    const selected = rows[cursor]?.node;
    const start =
      selected && hasChildren(selected) ? selected : [...(roots ?? [])].sort((a, b) => cost(b) - cost(a))[0];
    if (!start) return;
    if (view.sort === "name") change({ sort: "unfreed_bytes" });
    wish(start, Wish.heaviest);
    setDescending(true);
  };
  return { rows, cursor, wish, expandHeaviest };
}

function NameCell({ row: { node, isOpen }, indentPx, toggle }: { row: Row; indentPx: number; toggle: () => void }) {
  const press = (event: MouseEvent) => {
    event.stopPropagation();
    if (event.type === "click") toggle();
  };
  return (
    <div role="gridcell" class="name" title={printable(node.name)} style={{ "--indent": `${indentPx}px` }}>
      <i
        class={hasChildren(node) ? `twisty ${isOpen ? "open" : "closed"}` : "twisty"}
        onClick={press}
        onDblClick={press}
      />
      {!node.parent && <Swatch colour={colourOf(node.allocator)} />}
      {node.frame ? (
        <FunctionName frame={node.frame} />
      ) : (
        <b class={node.tag === undefined ? "" : "tag"}>{node.name}</b>
      )}
    </div>
  );
}

const PLACE_COLUMNS: TreeColumn[] = [
  {
    id: "source",
    title: "File and Line",
    width: "minmax(140px, 18%)",
    cell: ({ node: { frame } }) => (
      <Cell class="faint" title={frame && source(frame, true)}>
        {frame?.file && source(frame)}
      </Cell>
    ),
  },
  {
    id: "module",
    title: "Module",
    width: "minmax(120px, 12%)",
    cell: ({ node }) => <Cell class="faint">{printable(node.frame?.module ?? "")}</Cell>,
  },
];

export const PLACE_CHOICES = PLACE_COLUMNS.map(({ id, title }) => ({ id, title }));

interface Props extends ViewProps {
  label: string;
  tree: Tree;
  figures: TreeColumn[];
  sortsByName: boolean;
  describe: (node: Node) => ComponentChildren; // The exact figures.
}

export function TreeGrid({ view, change, label, tree, figures, sortsByName, describe }: Props) {
  const { rows, cursor, wish } = tree;
  const places = PLACE_COLUMNS.filter(({ id }) => splitList(view.columns).includes(id));
  const title = view.invert ? "Function, then its callers" : "Function";
  const name: GridColumn = { id: "name", title, width: "minmax(240px, 1fr)", sortable: sortsByName };
  const select = (node?: Node) => {
    if (node) change({ node: node.key });
  };
  const toggle = (row?: Row) => {
    if (row && hasChildren(row.node)) wish(row.node, row.isOpen ? Wish.closed : Wish.open);
  };

  const pressKey = (key: string): boolean => {
    const row = rows[cursor];
    const isOpen = !!row?.isOpen && hasChildren(row.node);
    if (key === "h") tree.expandHeaviest();
    else if (!row) return false;
    else if (key === "ArrowRight" && isOpen) select(row.node.children.length ? rows[cursor + 1]?.node : undefined);
    else if (key === "ArrowLeft" && !isOpen) select(row.node.parent);
    else if (["ArrowRight", "ArrowLeft", "Enter", " "].includes(key)) toggle(row);
    else if (key === "*") wish(row.node, Wish.all);
    else return false;
    return true;
  };

  // Stacks can be hundreds deep, so the indentation starts at the shallowest row in sight, and narrows if it must.
  const draw = (first: number, end: number) => {
    const seen = rows.slice(first, end);
    const depths = seen.map((row) => row.depth);
    const deepest = Math.max(...depths);
    const base = Math.max(Math.min(...depths, deepest - MAX_INDENT_PX / INDENT_PX), 0);
    const stepPx = Math.min(INDENT_PX, MAX_INDENT_PX / (deepest - base));
    return seen.map((row) => ({
      selected: row.node.key === view.node,
      level: row.depth + 1,
      expanded: hasChildren(row.node) ? row.isOpen : undefined,
      cells: (
        <>
          {figures.map((column) => column.cell(row))}
          <NameCell
            row={row}
            indentPx={(row.depth - base) * stepPx}
            toggle={() => {
              toggle(row);
            }}
          />
          {places.map((column) => column.cell(row))}
        </>
      ),
    }));
  };

  const choose = (sort: string) => {
    change({ sort, reverse: sort === view.sort && !view.reverse });
  };
  const selected = rows[cursor]?.node;
  return (
    <>
      <Grid
        role="treegrid"
        label={label}
        columns={[...figures, name, ...places]}
        sort={{ id: view.sort, descending: (view.sort === "name") === view.reverse, choose }}
        count={rows.length}
        rows={draw}
        cursor={cursor}
        revealKey={view.node}
        onCursor={(index) => {
          select(rows[index]?.node);
        }}
        onActivate={(index) => {
          toggle(rows[index]);
        }}
        onKey={pressKey}
      />
      {selected ? (
        <NodeFacts node={selected}>{describe(selected)}</NodeFacts>
      ) : (
        <footer class="facts faint">
          <span>
            <kbd>↑</kbd>
            <kbd>↓</kbd> move
          </span>
          <span>
            <kbd>←</kbd>
            <kbd>→</kbd> close and open
          </span>
          <span>
            <kbd>h</kbd> heaviest path
          </span>
          <span>
            <kbd>*</kbd> everything below
          </span>
        </footer>
      )}
    </>
  );
}

/** The line under a tree or a flame graph. */
export function NodeFacts({ node, children }: { node: Node; children: ComponentChildren }) {
  const stack = pathTo(node)
    .reverse()
    .map(({ name, frame }) => `${printable(name)}  ${frame ? source(frame, true) : ""}`.trim());
  return (
    <footer class="facts" aria-label="Selected node">
      <b class="shrinks" title={printable(node.name)}>
        {printable(node.name)}
      </b>
      {node.frame && (
        <span class="faint shrinks first" title={source(node.frame, true)}>
          {source(node.frame, true).replace(ALL_BUT_THREE_PARTS, "…")}
        </span>
      )}
      <span class="spring" />
      {children}
      <button onClick={() => void navigator.clipboard.writeText(stack.join("\n"))}>Copy stack</button>
    </footer>
  );
}
