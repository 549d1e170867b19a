// What the mouse does on the timeline: hover, drag to select, Shift and drag to pan, and the wheel to zoom.
import type { RefObject } from "preact";
import { useRef, useState } from "preact/hooks";
import { clamp } from "../widgets/use_size";
import { lengthOf, scaled, shifted, snap, type Span } from "./window";

interface Actions {
  select: (span?: Span) => void;
  show: (span: Span) => void;
  pick: (ns: number) => void;
}

/** A place, not a time, since the window can move under a pointer that rests. */
interface Pointer {
  x: number;
  topPx: number;
  lane?: string;
}

const DRAG_PX = 3;
const EDGE_PX = 5;
const ZOOM_PER_PIXEL = 1.002;
const LINE_PX = 32;

export function usePointer(area: RefObject<HTMLElement>, shown: Span, selected: Span | undefined, actions: Actions) {
  const [pointer, setPointer] = useState<Pointer>();
  const [dragged, setDragged] = useState<Span>();
  const press = useRef<{ x: number; anchorNs: number; panned?: Span; hasMoved: boolean }>();

  const box = () => area.current?.getBoundingClientRect() ?? new DOMRect(0, 0, 1, 1);
  const nsPerPixel = () => lengthOf(shown) / box().width;
  const timeAt = (x: number) =>
    clamp(snap(shown.from + (x - box().left) * nsPerPixel(), nsPerPixel()), shown.from, shown.to);
  const isControl = (event: Event) => !!(event.target as Element).closest("button, select, label");
  const spanTo = (anchorNs: number, x: number) => ({
    from: Math.min(anchorNs, timeAt(x)),
    to: Math.max(anchorNs, timeAt(x)),
  });

  /** If `ns` is on an edge of the selection, the other edge, which stays while this one is dragged. */
  const oppositeEdge = (ns: number): number | undefined => {
    const isNear = (edge: number) => Math.abs(edge - ns) <= EDGE_PX * nsPerPixel();
    return selected && (isNear(selected.from) ? selected.to : isNear(selected.to) ? selected.from : undefined);
  };

  const handlers = {
    onPointerDown(event: PointerEvent) {
      if (event.button || isControl(event)) return;
      (event.currentTarget as Element).setPointerCapture(event.pointerId);
      const ns = timeAt(event.clientX);
      press.current = {
        x: event.clientX,
        anchorNs: oppositeEdge(ns) ?? ns,
        panned: event.shiftKey ? shown : undefined,
        hasMoved: false,
      };
    },
    onPointerMove(event: PointerEvent) {
      const held = press.current;
      if (!held) {
        const lane = (event.target as Element).closest<HTMLElement>("[data-lane]");
        const topPx = (lane?.getBoundingClientRect().top ?? event.clientY) - box().top;
        const isOutside = event.clientX < box().left || isControl(event);
        setPointer(isOutside ? undefined : { x: event.clientX, topPx, lane: lane?.dataset.lane });
        return;
      }
      held.hasMoved ||= Math.abs(event.clientX - held.x) > DRAG_PX;
      if (!held.hasMoved) return;
      setPointer(undefined);
      if (held.panned) actions.show(shifted(held.panned, (held.x - event.clientX) * nsPerPixel()));
      else setDragged(spanTo(held.anchorNs, event.clientX));
    },
    onPointerUp(event: PointerEvent) {
      const held = press.current;
      if (held && !held.panned) actions.select(held.hasMoved ? spanTo(held.anchorNs, event.clientX) : undefined);
    },
    onLostPointerCapture() {
      press.current = undefined;
      setDragged(undefined);
    },
    onPointerLeave() {
      setPointer(undefined);
    },
    onDblClick(event: MouseEvent) {
      if (!isControl(event)) actions.pick(timeAt(event.clientX));
    },
    onWheel(event: WheelEvent) {
      event.preventDefault();
      const unitPx = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PX;
      const sidewaysPx = unitPx * (event.deltaX || (event.shiftKey ? event.deltaY : 0));
      if (Math.abs(sidewaysPx) >= Math.abs(unitPx * event.deltaY))
        actions.show(shifted(shown, sidewaysPx * nsPerPixel()));
      else actions.show(scaled(shown, ZOOM_PER_PIXEL ** (unitPx * event.deltaY), timeAt(event.clientX)));
    },
  };
  const hover = pointer && { ns: timeAt(pointer.x), topPx: pointer.topPx, lane: pointer.lane };
  return { hover, dragged, isOnEdge: !!hover && oppositeEdge(hover.ns) !== undefined, handlers };
}
