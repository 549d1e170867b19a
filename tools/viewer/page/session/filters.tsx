// The choices that narrow every tab, and what a tab shows when they leave nothing.
import type { ComponentChildren } from "preact";
import { allocatorLabel, printable, sentence } from "../format";
import { NO_FILTERS, NO_RANGE } from "../view";
import { Choice, SearchField, Switch } from "../widgets/controls";
import { Empty } from "../widgets/states";
import { useOwnWarnings, type Qualified } from "../widgets/warnings";
import { goneAllocators } from "./before";
import { describeKinds, isCaptured, usedAllocators, type SubjectProps } from "./subject";

type Option = [value: string, text: string];

interface Props extends SubjectProps {
  offersUnfreed?: boolean;
  children?: ComponentChildren;
}

export function Filters({ view, change, subject, before, offersUnfreed = true, children }: Props) {
  const allocators = [
    ...usedAllocators(subject.session).map(
      ({ allocator, name }): Option => [allocator, allocatorLabel(allocator, name)],
    ),
    ...goneAllocators(before).map((pair): Option => {
      const state = isCaptured(subject.session, pair.before) ? "only before" : "not captured";
      return [pair.after, `${allocatorLabel(pair.before, pair.name)}, ${state}`];
    }),
  ];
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
      {offersUnfreed && (
        <Switch
          label="Unfreed only"
          on={view.unfreed}
          onChange={(unfreed) => {
            change({ unfreed });
          }}
        />
      )}
      {children}
    </div>
  );
}

const NOTHING = "Nothing to show";

/** An answer may be empty for the reason that its warnings give, and then that is no fact about the title. */
export function useEmptyTitle(title: string, { status }: Qualified): string {
  return useOwnWarnings(status?.warnings).length ? NOTHING : title;
}

export function NothingSelected({
  view,
  change,
  subject,
  answer,
  what = "allocations",
}: SubjectProps & { answer: Qualified; what?: string }) {
  const hasRange = !!(view.from || view.to || view.at);
  const hasFilters = !!(view.filter || view.allocator || view.tag || view.unfreed);
  const where = hasRange ? "this range" : "this session";
  const match = view.filter || view.allocator || view.tag ? " match" : "";
  const title = useEmptyTitle(`No ${view.unfreed ? "unfreed " : ""}${what} in ${where}${match}`, answer);
  const kinds = view.allocator ? "" : describeKinds(subject.session);
  return (
    <Empty title={kinds ? NOTHING : title}>
      {kinds && <p>{sentence(`this session ${kinds}`)}</p>}
      <div class="group">
        {hasRange && (
          <button
            onClick={() => {
              change(NO_RANGE);
            }}
          >
            Select the whole session
          </button>
        )}
        {hasFilters && (
          <button
            onClick={() => {
              change({ ...NO_FILTERS, unfreed: false });
            }}
          >
            Clear the filters
          </button>
        )}
      </div>
    </Empty>
  );
}
