import { useEffect, useState } from "preact/hooks";
import type { FailedAllocation, Frame, Session } from "#messages";
import { ask, type Watcher } from "../data/api";
import { useLoaded, type Loaded } from "../data/use_answer";
import type { ViewProps } from "../view";

/** A session that is on the screen. */
export interface Subject {
  word: string; // What a Request calls it.
  session: Session;
  failures: FailedAllocation[];
  frames: Frame[]; // Of the failures' stacks.
}

export interface SubjectProps extends ViewProps {
  subject: Subject;
  before?: Subject; // What it is compared with.
}

export const usedAllocators = (session?: Session): Session["allocators"] =>
  session?.allocators.filter(({ allocationCount }) => allocationCount) ?? [];

interface Named {
  allocator: string;
  name: string;
}

/** The same allocator in another session. A title may give its pools other ids each time, so a name counts for more. */
export function twinOf<T extends Named>(wanted: Named, others: T[]): T | undefined {
  const isPool = ({ allocator, name }: Named) => !!name && allocator.startsWith("custom:");
  const byId = others.find(({ allocator }) => allocator === wanted.allocator);
  if (byId?.name === wanted.name || !isPool(wanted)) return byId;
  return others.find((other) => isPool(other) && other.name === wanted.name) ?? byId;
}

/** A session's allocators, followed by those that only the other has. */
export const withThoseOf = <T extends Named>(own: T[], others: T[]): T[] => [
  ...own,
  ...others.filter((other) => !twinOf(other, own)),
];

async function load(word: string, watcher: Watcher): Promise<Subject> {
  const answer = await ask({ session: word, query: { case: "info", value: {} } }, watcher);
  const session = answer.sessions[0];
  if (!session) throw new Error("the collector's answer has no session");
  return { word, session, failures: answer.failedAllocations, frames: answer.frames };
}

/** Follows the session for as long as it is live. */
export function useSubject(word: string): Loaded<Subject> {
  const [isLive, setLive] = useState(false);
  const loaded = useLoaded(word || undefined, load, isLive);
  const live = loaded.value?.session.live ?? false;
  useEffect(() => {
    setLive(live);
  }, [live]);
  return loaded;
}

const FIXED_COLOURS: Record<string, string> = {
  heap: "--heap",
  virtual: "--virtual",
  reserved: "--reserved",
  mapped: "--mapped",
};
const OTHER_COLOURS = 6;

/** An allocator has one colour everywhere, in every session. */
export function colourOf(allocator: string): string {
  const number = Number(allocator.replace(/^.*:/, ""));
  const spread = allocator.startsWith("heap:") ? Math.floor(number / 0x10000) : number;
  return FIXED_COLOURS[allocator] ?? `--series-${(spread || 0) % OTHER_COLOURS}`;
}
