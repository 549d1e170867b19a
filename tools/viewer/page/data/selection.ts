import type { View } from "../view";
import type { Selection } from "./api";

/** The range and the allocator, which is all that counters and times depend on. */
export function rangeOf(view: View): Selection {
  return { fromTime: view.from, toTime: view.to, atTime: view.at, allocators: view.allocator ? [view.allocator] : [] };
}

export function selectionOf(view: View): Selection {
  return { ...rangeOf(view), filter: view.filter, tags: view.tag ? [view.tag] : [] };
}
