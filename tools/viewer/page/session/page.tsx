// One session: the timeline above, and below it a tab about the selected range.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { printable, sentence } from "../format";
import { FailureList } from "../list/failures";
import { AllocationList } from "../list/list";
import { Timeline } from "../timeline/timeline";
import { Comparison } from "../tree/comparison";
import { FlameGraph } from "../tree/flame";
import { StackTree } from "../tree/stack_tree";
import { TagTotals } from "../tree/tags";
import { linkTo, type ViewProps } from "../view";
import { StopButton } from "../widgets/query_button";
import { SnapshotButton } from "../widgets/snapshot_button";
import { Splitter } from "../widgets/splitter";
import { LastAnswer, Pending } from "../widgets/states";
import { ShownWarnings } from "../widgets/warnings";
import { useBefore, viewAfter } from "./before";
import { useSubject, type SubjectProps } from "./subject";
import { Banner, Overdue, Summary } from "./summary";

interface Tab {
  id: string;
  title: string;
  content: (props: SubjectProps) => JSX.Element;
  isOffered?: (props: SubjectProps) => boolean;
}

const TREE_TAB: Tab = { id: "tree", title: "Stack tree", content: StackTree };
const TABS: Tab[] = [
  TREE_TAB,
  { id: "flame", title: "Flame graph", content: FlameGraph },
  { id: "tags", title: "Tags", content: TagTotals },
  { id: "allocations", title: "Allocations", content: AllocationList },
  { id: "virtual", title: "Virtual memory", content: AllocationList },
  {
    id: "failures",
    title: "Failed allocations",
    content: FailureList,
    isOffered: ({ subject }) => subject.failures.length > 0,
  },
  { id: "compare", title: "Comparison", content: Comparison, isOffered: ({ view }) => !!view.before },
];

export function SessionPage({ view: linked, change }: ViewProps) {
  const loaded = useSubject(linked.session);
  const before = useBefore(linked.before, loaded.value);
  const [timelinePx, setTimelinePx] = useState<number>();
  const subject = loaded.value;
  const name = subject?.session.name;
  useEffect(() => {
    document.title = name ? `${printable(name)} · heapwire` : "heapwire";
  }, [name]);
  if (!subject) return <Pending loaded={loaded} />;

  const view = before.value ? viewAfter(linked, before.value) : linked;
  const props = { view, change, subject, before: before.value };
  const tabs = TABS.filter((tab) => tab.isOffered?.(props) ?? true);
  const current = tabs.find((tab) => tab.id === view.tab) ?? TREE_TAB;
  const isUnanswered = !!loaded.error || !!loaded.isOverdue;
  const other = view.before === view.session ? undefined : before.value?.session;
  // A comparison's warnings say which side they are of.
  const shownWarnings = [
    ...subject.session.warnings.flatMap((warning) => [warning, `after: ${warning}`]),
    ...(other?.warnings ?? []).map((warning) => `before: ${warning}`),
    ...(loaded.error ? [loaded.error, `before: ${loaded.error}`] : []),
  ];
  return (
    <main class="session" aria-busy={before.busy}>
      {loaded.isOverdue && <Overdue />}
      <LastAnswer loaded={loaded} />
      {!loaded.error && before.error && (
        <div class="banner failed" role="alert">
          {sentence(before.error)}
        </div>
      )}
      <Banner session={subject.session} subject="This session" />
      {other && <Banner session={other} subject="The session that it is compared with" label="on the session before" />}
      <ShownWarnings.Provider value={shownWarnings}>
        <div class="upper" style={{ height: timelinePx }}>
          <Timeline {...props} />
        </div>
        <Splitter onMove={setTimelinePx} />
        <div class="bar tabs">
          <nav aria-label="Tabs">
            {tabs.map((tab) => (
              <a
                key={tab.id}
                href={linkTo({ ...view, tab: tab.id, ...(tab === current ? {} : { row: "", id: "", free: "" }) })}
                aria-current={tab === current ? "page" : undefined}
              >
                {tab.title}
              </a>
            ))}
          </nav>
          <Summary session={subject.session} isUnanswered={isUnanswered} />
          {subject.session.live && !isUnanswered && (
            <span key={subject.word} class="group actions">
              {!subject.session.sampleBytes && <SnapshotButton session={subject.word} onDone={loaded.reload} />}
              <StopButton session={subject.word} onDone={loaded.reload} />
            </span>
          )}
        </div>
        <section class="lower" aria-label={current.title}>
          {current.id === "compare" && !before.value ? (
            <Pending loaded={before} />
          ) : (
            <current.content key={current.id} {...props} />
          )}
        </section>
      </ShownWarnings.Provider>
    </main>
  );
}
