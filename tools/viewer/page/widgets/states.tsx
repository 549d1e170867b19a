// What stands in for content that is empty, on its way, or failed.
import type { ComponentChildren } from "preact";
import type { Progress } from "#messages";
import type { Loaded } from "../data/use_answer";
import { sentence, share } from "../format";
import { useOwnWarnings, Warnings, type Qualified } from "./warnings";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="state">
      <strong>{title}</strong>
      {children}
    </div>
  );
}

function activity(progress?: Progress): string {
  if (!progress) return "Loading…";
  const done = progress.total ? ` ${Math.floor(100 * share(progress.done, progress.total))}%` : "";
  return `${sentence(progress.activity).slice(0, -1)}…${done}`;
}

/** For an answer that has no value to show. */
export function Pending({ loaded }: { loaded: Loaded<unknown> }) {
  if (!loaded.error) {
    return (
      <div class="state waiting" role="status" aria-busy="true">
        <span>
          <i class="spinner" />
          {activity(loaded.progress)}
        </span>
      </div>
    );
  }
  return (
    <div class="state failed" role="alert">
      <strong>This cannot be shown</strong>
      <p>{sentence(loaded.error)}</p>
      <button onClick={loaded.reload}>Try again</button>
    </div>
  );
}

/** Marks an answer that could not be renewed, unless the top of the page has done so. */
export function LastAnswer({ loaded: { error, value } }: { loaded: Loaded<unknown> }) {
  const [problem] = useOwnWarnings(error && value !== undefined ? [error] : []);
  if (!problem) return null;
  return (
    <p class="banner failed" role="alert">
      {sentence(problem)} This is the last answer, which may be out of date.
    </p>
  );
}

/** Shows an answer under its warnings. While the next is on its way, it fades and says so. */
export function Answer<T extends Qualified>({
  loaded,
  children,
}: {
  loaded: Loaded<T>;
  children: (value: T) => ComponentChildren;
}) {
  if (loaded.value === undefined) return <Pending loaded={loaded} />;
  return (
    <div class="answer" aria-busy={loaded.busy}>
      <LastAnswer loaded={loaded} />
      <Warnings warnings={loaded.value.status?.warnings} />
      {children(loaded.value)}
      {loaded.busy && (
        <span class="working" role="status">
          <i class="spinner" />
          {activity(loaded.progress)}
        </span>
      )}
    </div>
  );
}
