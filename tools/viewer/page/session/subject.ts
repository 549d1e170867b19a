import { useEffect, useState } from "preact/hooks";
import { CaptureKind, type FailedAllocation, type Session } from "#messages";
import { ask, type Watcher } from "../data/api";
import { useLoaded, type Loaded } from "../data/use_answer";
import type { ViewProps } from "../view";
import type { Before } from "./before";

/** A session that is on the screen. */
export interface Subject {
  word: string; // What a Request calls it.
  session: Session;
  failures: FailedAllocation[];
}

export interface SubjectProps extends ViewProps {
  subject: Subject;
  before?: Before; // What it is compared with.
}

export const usedAllocators = (session?: Session): Session["allocators"] =>
  session?.allocators.filter(({ allocationCount, allocationCountError }) => allocationCount || allocationCountError) ??
  [];

export const KINDS: [number, string][] = [
  [CaptureKind.CAPTURE_HEAP, "Heap"],
  [CaptureKind.CAPTURE_VIRTUAL, "Virtual memory"],
  [CaptureKind.CAPTURE_CUSTOM, "Custom allocators"],
];

export function isCaptured({ kinds }: Session, allocator: string): boolean {
  if (allocator.startsWith("custom")) return !!(kinds & CaptureKind.CAPTURE_CUSTOM);
  return !!(kinds & (allocator.startsWith("heap") ? CaptureKind.CAPTURE_HEAP : CaptureKind.CAPTURE_VIRTUAL));
}

/** Empty for a session that captured every kind. */
export function describeKinds({ kinds }: Session): string {
  const names = KINDS.filter(([bit]) => kinds & bit).map(([, name]) => name.toLowerCase());
  return names.length < KINDS.length ? `captured only ${names.join(" and ")}` : "";
}

async function load(word: string, watcher: Watcher): Promise<Subject> {
  const answer = await ask({ session: word, query: { case: "info", value: {} } }, watcher);
  const session = answer.sessions[0];
  if (!session) throw new Error("the collector's answer has no session");
  return { word, session, failures: answer.failedAllocations };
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
