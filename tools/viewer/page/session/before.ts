// The session that another is compared with. A title may give its pools other ids each time. A view always has the
// later session's ids, and `heapwire view` says which of the earlier session's they stand for.
import { useMemo } from "preact/hooks";
import type { AllocatorPair } from "#comparison";
import { askComparison } from "../data/api";
import { useLoaded, type Loaded } from "../data/use_answer";
import { withTimes, type View } from "../view";
import { usedAllocators, useSubject, type Subject } from "./subject";

export interface Before extends Subject {
  pairs: AllocatorPair[];
}

export function useBefore(word: string, after?: Subject): Loaded<Before> {
  const loaded = useSubject(word);
  const before = loaded.value?.word === word ? loaded.value : undefined;
  // A live session gains allocators and names, and they are then paired anew.
  const known = [before, after].map((side) => usedAllocators(side?.session).map((a) => [a.allocator, a.name]));
  const paired = useLoaded(before && after && { after: after.word, word, known }, async (asked, watcher) => {
    const question = {
      before: { session: asked.word, query: { case: "info", value: {} } },
      after: { session: asked.after, query: { case: "info", value: {} } },
      pairsOnly: true,
    } as const;
    return (await askComparison(question, watcher)).pairs;
  });
  const pairs = paired.value;
  const value = useMemo(() => before && pairs && { ...before, pairs }, [before, pairs]);
  const reload = () => {
    loaded.reload();
    paired.reload();
  };
  return { value, busy: loaded.busy || paired.busy, error: loaded.error ?? paired.error, reload };
}

export const idBefore = ({ pairs }: Before, allocator: string): string =>
  pairs.find(({ after }) => after === allocator)?.before ?? allocator;

function withIds(view: View, rewrite: (id: string) => string): View {
  const times = withTimes(view, (time) => time.replace(/(?<=^peak:).+/is, rewrite));
  return { ...times, allocator: rewrite(view.allocator) };
}

/** The same view, in the ids of the session before. */
export const viewBefore = (view: View, before: Before): View => withIds(view, (id) => idBefore(before, id));

/** The same view in the later session's ids, since a link may have an id that only the session before has. */
export const viewAfter = (view: View, { pairs }: Before): View =>
  withIds(view, (id) => pairs.find(({ before, isMeantByBefore }) => before === id && isMeantByBefore)?.after ?? id);

export const goneAllocators = (before?: Before): AllocatorPair[] => before?.pairs.filter(({ isGone }) => isGone) ?? [];
