// Keeps an answer up to date with its question.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Progress, Response } from "#messages";
import { ask, messageOf, type Question, type Watcher } from "./api";

export interface Loaded<T> {
  /** While `busy`, this answers the question before, so that the page does not go blank in between.
   * With an `error`, it is the last answer to the same question, if there was one. */
  value?: T;
  busy: boolean;
  error?: string;
  progress?: Progress;
  /** A question that is repeated has had no answer for some seconds, so `value` is old. */
  isOverdue?: boolean;
  reload: () => void;
}

interface Outcome<T> {
  key?: string;
  wasRepeated?: boolean;
  isOverdue?: boolean;
  value?: T;
  error?: string;
  progress?: Progress;
}

const REPEAT_MS = 500;
const OVERDUE_MS = 5000;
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
    const onOverdue = () => {
      update((before) => ({ ...before, isOverdue: true }));
    };
    void (async () => {
      let lastMs = Infinity;
      do {
        const started = performance.now();
        const timer = repeat ? setTimeout(onOverdue, OVERDUE_MS) : undefined;
        try {
          const value = await run(asked, { signal, onProgress });
          update(() => ({ key, wasRepeated: repeat, value }));
        } catch (problem) {
          update((before) => ({
            key,
            wasRepeated: repeat,
            value: before.key === key ? before.value : undefined,
            error: messageOf(problem),
          }));
        }
        clearTimeout(timer);
        // One slow answer may come of a collector that hung, and is no reason to leave the page old for long.
        const tookMs = performance.now() - started;
        if (repeat) await rest(Math.max(REPEAT_MS, REST_FACTOR * Math.min(tookMs, lastMs)));
        lastMs = tookMs;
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
  // What was answered while a session was live does not hold for it once it has ended.
  const busy = outcome.key !== key || (!!outcome.wasRepeated && !repeat);
  const { value, progress, isOverdue } = outcome;
  return { value, busy, error: busy ? undefined : outcome.error, progress, isOverdue, reload };
}

export const useAnswer = (question: Question | undefined, repeat = false): Loaded<Response> =>
  useLoaded(question, ask, repeat);
