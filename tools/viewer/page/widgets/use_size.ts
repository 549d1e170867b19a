import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** The size inside an element's borders and scroll bars. */
export function useSize(element: RefObject<HTMLElement>): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const target = element.current;
    if (!target) return undefined;
    const measure = () => {
      setSize({ width: target.clientWidth, height: target.clientHeight });
    };
    const observer = new ResizeObserver(measure);
    measure();
    observer.observe(target);
    return () => {
      observer.disconnect();
    };
  }, [element]);
  return size;
}

export const clamp = (value: number, low: number, high: number): number => Math.max(low, Math.min(value, high));
