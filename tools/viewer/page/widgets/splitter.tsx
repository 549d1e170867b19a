const KEY_STEP_PX = 24;

/** Lets the user set the height of the element above it. */
export function Splitter({ onMove }: { onMove: (heightPx: number) => void }) {
  const above = (event: Event) =>
    (event.currentTarget as Element).previousElementSibling?.getBoundingClientRect() ?? new DOMRect();
  return (
    <div
      class="splitter"
      role="separator"
      aria-label="Height of the timeline"
      tabIndex={0}
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={(event) => {
        if (event.currentTarget.hasPointerCapture(event.pointerId))
          onMove(Math.max(event.clientY - above(event).top, 0));
      }}
      onKeyDown={(event) => {
        const step = { ArrowUp: -KEY_STEP_PX, ArrowDown: KEY_STEP_PX }[event.key];
        if (step) onMove(above(event).height + step);
      }}
    />
  );
}
