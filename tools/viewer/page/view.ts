// All that the user has chosen to look at. It lives in the URL's fragment, which never leaves the browser.
import { useEffect, useState } from "preact/hooks";

// These names are in URLs that people keep. docs/viewer.md lists them.
const DEFAULTS = {
  session: "", // Empty: the list of sessions.
  before: "", // The session that it is compared with.
  tab: "tree",

  from: "", // Times, as the CLI takes them.
  to: "",
  at: "",
  beforeFrom: "",
  beforeTo: "",
  allocator: "",
  filter: "",
  tag: "",
  unfreed: false,

  zoom: "", // See timeline/window.ts.
  hide: "reserved",
  counts: false,

  invert: false,
  lines: false,
  byTag: false,
  columns: "unfreed_bytes,allocated_bytes,allocation_count,source",
  sort: "unfreed_bytes",
  reverse: false,
  open: "", // See tree/opening.ts.
  node: "",
  focus: "", // The keys from a root down to the node that fills the flame graph.

  order: "time",
  descending: false,
  row: "",
  id: "",
  free: "",
};

/** The changes that select the whole session, and those that leave nothing of a range out. */
export const NO_RANGE = { from: "", to: "", at: "" };
export const NO_FILTERS = { allocator: "", filter: "", tag: "" };

export type View = typeof DEFAULTS;
export type Change = (change: Partial<View>) => void;
export interface ViewProps {
  view: View;
  change: Change;
}

const NAMES = Object.keys(DEFAULTS) as (keyof View)[];
const STEPS_OF_HISTORY: (keyof View)[] = [
  "session",
  "before",
  "tab",
  "from",
  "to",
  "at",
  "beforeFrom",
  "beforeTo",
  "allocator",
  "tag",
  "unfreed",
  "invert",
  "lines",
  "byTag",
  "focus",
];
const URL_PERIOD_MS = 120; // Browsers ignore a page that rewrites its URL more often.

const TIMES = ["from", "to", "at", "beforeFrom", "beforeTo"] as const;

/** The view with each of its times rewritten. */
export function withTimes(view: View, rewrite: (time: string) => string): View {
  return { ...view, ...Object.fromEntries(TIMES.map((name) => [name, rewrite(view[name])])) };
}

/** A plain “peak” is that of the chosen allocator. Once it says whose it is, choosing another cannot move it. */
const withPeaksNamed = (view: View): View =>
  withTimes(view, (time) => (/^\s*peak\s*$/i.test(time) ? `peak:${view.allocator || "heap"}` : time));

function parse(fragment: string): View {
  const given = new URLSearchParams(fragment.slice(1));
  const entries = NAMES.map((name) => {
    const text = given.get(name);
    return [name, typeof DEFAULTS[name] === "boolean" ? text === "1" : (text ?? DEFAULTS[name])];
  });
  return withPeaksNamed(Object.fromEntries(entries) as View);
}

/** The link to a view. What is left out has its default. */
export function linkTo(view: Partial<View>): string {
  const given = new URLSearchParams();
  for (const name of NAMES) {
    const value = view[name] ?? DEFAULTS[name];
    if (value !== DEFAULTS[name]) given.set(name, typeof value === "boolean" ? "1" : value);
  }
  return `#${given.toString().replace(/%3A|%2C|%2F/g, decodeURIComponent) || "sessions"}`;
}

let current = parse(location.hash);
let urlTimer: number | undefined;

function writeUrl(): void {
  urlTimer = undefined;
  if (location.hash === linkTo(current)) return;
  history.replaceState(null, "", linkTo(current));
  urlTimer = window.setTimeout(writeUrl, URL_PERIOD_MS);
}

export function useView(): ViewProps {
  const [view, setView] = useState(current);
  useEffect(() => {
    const read = () => {
      current = parse(location.hash);
      setView(current);
    };
    addEventListener("popstate", read);
    return () => {
      removeEventListener("popstate", read);
    };
  }, []);
  const [change] = useState<Change>(() => (changed: Partial<View>) => {
    const previous = current;
    current = withPeaksNamed({ ...current, ...changed });
    if (location.hash && STEPS_OF_HISTORY.some((name) => current[name] !== previous[name])) {
      history.replaceState(null, "", linkTo(previous));
      history.pushState(null, "", linkTo(current));
    } else if (urlTimer === undefined) {
      writeUrl();
    }
    setView(current);
  });
  return { view, change };
}

export const splitList = (text: string, separator = ","): string[] => text.split(separator).filter(Boolean);

/** A comma-separated list with the item added, or taken out if it was there. */
export function toggled(list: string, item: string): string {
  const items = splitList(list);
  return (items.includes(item) ? items.filter((other) => other !== item) : [...items, item]).join(",");
}
