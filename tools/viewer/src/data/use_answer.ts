// Keeps an answer up to date with its question.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Progress, Response } from "#messages";
import { ask, messageOf, type Question, type Watcher } from "./api";

export interface Loaded<T> {
  /** While `busy`, this answers the question before, so that the page does not go blank in between. */
  value?: T;
  busy: boolean;
  error?: string;
  progress?: Progress;
  reload: () => void;
}

interface Outcome<T> {
  key?: string;
  value?: T;
  error?: string;
  progress?: Progress;
}

const REPEAT_MS = 500;
const REST_FACTOR = 3; // A live query holds up ingest for a moment, so a slow one is repeated less often.

export const keyOf = (question: unknown): string =>
  JSON.stringify(question ?? null, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));

/** Waits, and then until the page can be seen. */
const rest = (ms: number) => new Promise((resolve) => setTimeout(() => requestAnimationFrame(resolve), ms));

/** Loads anew whenever `question` changes, which cancels the load before, and again and again while `repeat` is set. */
export function useLoaded<Q, T>(
  question: Q | undefined,
  load: (question: Q, watcher: Watcher) => Promise<T>,
  repeat = false,
): Loaded<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({});
  const [attempt, setAttempt] = useState(0);
  const latest = useRef({ question, load });
  latest.current = { question, load };
  const key = keyOf(question);

  useLayoutEffect(() => {
    const { question: asked, load: run } = latest.current;
    if (asked === undefined) {
      setOutcome({});
      return undefined;
    }
    const controller = new AbortController();
    const { signal } = controller;
    const update = (next: (before: Outcome<T>) => Outcome<T>) => {
      if (!signal.aborted) setOutcome(next);
    };
    const onProgress = (progress: Progress) => {
      update((before) => ({ ...before, progress }));
    };
    void (async () => {
      do {
        const started = performance.now();
        try {
          const value = await run(asked, { signal, onProgress });
          update(() => ({ key, value }));
        } catch (problem) {
          update((before) => ({
            key,
            value: before.key === key ? before.value : undefined,
            error: messageOf(problem),
          }));
        }
        if (repeat) await rest(Math.max(REPEAT_MS, REST_FACTOR * (performance.now() - started)));
      } while (repeat && !signal.aborted);
    })();
    return () => {
      controller.abort();
    };
  }, [key, repeat, attempt]);

  const reload = () => {
    setAttempt((before) => before + 1);
  };
  if (question === undefined) return { busy: false, reload };
  const busy = outcome.key !== key;
  return { value: outcome.value, busy, error: busy ? undefined : outcome.error, progress: outcome.progress, reload };
}

export const useAnswer = (question: Question | undefined, repeat = false): Loaded<Response> =>
  useLoaded(question, ask, repeat);
