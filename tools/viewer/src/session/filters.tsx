// The choices that narrow every tab, and what a tab shows when they leave nothing.
import type { ComponentChildren } from "preact";
import { allocatorLabel, printable } from "../format";
import type { ViewProps } from "../view";
import { Choice, SearchField, Switch } from "../widgets/controls";
import { Empty } from "../widgets/states";
import { usedAllocators, withThoseOf, type SubjectProps } from "./subject";

export function Filters({ view, change, subject, before, children }: SubjectProps & { children?: ComponentChildren }) {
  const used = withThoseOf(usedAllocators(subject.session), usedAllocators(before?.session));
  const allocators = used.map(({ allocator, name }): [string, string] => [allocator, allocatorLabel(allocator, name)]);
  return (
    <div class="bar wraps">
      <Choice
        name="Allocator"
        value={view.allocator}
        choices={[["", "All allocators"], ...allocators]}
        onChange={(allocator) => {
          change({ allocator, focus: "" });
        }}
      />
      <SearchField
        value={view.filter}
        placeholder="Filter by function, module or file"
        onChange={(filter) => {
          change({ filter });
        }}
      />
      {view.tag && (
        <button
          class="chip"
          title="Show every tag again"
          onClick={() => {
            change({ tag: "" });
          }}
        >
          Tag {printable(view.tag)} ×
        </button>
      )}
      <Switch
        label="Unfreed only"
        on={view.unfreed}
        onChange={(unfreed) => {
          change({ unfreed });
        }}
      />
      {children}
    </div>
  );
}

export function NothingSelected({ view, change, what = "allocations" }: ViewProps & { what?: string }) {
  const hasRange = !!(view.from || view.to || view.at);
  const hasFilters = !!(view.filter || view.allocator || view.tag || view.unfreed);
  const where = hasRange ? "this range" : "this session";
  return (
    <Empty
      title={`No ${view.unfreed ? "unfreed " : ""}${what} in ${where}${view.filter || view.allocator || view.tag ? " match" : ""}`}
    >
      <div class="group">
        {hasRange && (
          <button
            onClick={() => {
              change({ from: "", to: "", at: "" });
            }}
          >
            Select the whole session
          </button>
        )}
        {hasFilters && (
          <button
            onClick={() => {
              change({ filter: "", allocator: "", tag: "", unfreed: false });
            }}
          >
            Clear the filters
          </button>
        )}
      </div>
    </Empty>
  );
}
