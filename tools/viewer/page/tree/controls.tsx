// The toolbar's controls that shape a tree.
import { splitList, toggled, type ViewProps } from "../view";
import { Menu, Switch } from "../widgets/controls";
import type { Tree } from "./tree_grid";

export function InvertSwitch({ view, change }: ViewProps) {
  return (
    <Switch
      label="Invert"
      hint="Start from the functions that allocate, and open towards their callers"
      on={view.invert}
      onChange={(invert) => {
        change({ invert, open: "", node: "", focus: "" });
      }}
    />
  );
}

export function ShapeSwitches({ view, change }: ViewProps) {
  return (
    <>
      <InvertSwitch view={view} change={change} />
      <Switch
        label="By line"
        hint="A node for each source line of a function"
        on={view.lines}
        onChange={(lines) => {
          change({ lines, focus: "" });
        }}
      />
      <Switch
        label="By tag"
        hint="The title's tags stand above the functions"
        on={view.byTag}
        onChange={(byTag) => {
          change({ byTag, focus: "" });
        }}
      />
    </>
  );
}

export function TreeButtons({
  view,
  change,
  tree,
  columns,
}: ViewProps & { tree: Tree; columns: { id: string; title: string }[] }) {
  return (
    <>
      <span class="spring" />
      <button
        disabled={!tree.rows.length}
        title="From the selected row, or else from the heaviest allocator"
        onClick={tree.expandHeaviest}
      >
        Expand heaviest path
      </button>
      <button
        disabled={!view.open}
        onClick={() => {
          change({ open: "", node: "" });
        }}
      >
        Collapse
      </button>
      <Menu label="Columns">
        {columns.map(({ id, title }) => (
          <Switch
            key={id}
            label={title}
            on={splitList(view.columns).includes(id)}
            onChange={() => {
              change({ columns: toggled(view.columns, id) });
            }}
          />
        ))}
      </Menu>
    </>
  );
}
