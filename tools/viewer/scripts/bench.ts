// Measures how soon the viewer shows a new range, and how smoothly it scrolls. It prints Markdown.
import { cpus, loadavg } from "node:os";
import type { Page } from "playwright-core";
import { GODOT, inBuild, Rig, settled } from "#rig";

const SCALE = Number(process.argv[2] ?? 1);
const SCREEN = { viewport: { width: 1920, height: 1080 } };
const RANGE_TARGET_MS = 300;
const SCROLL_FRAMES = 240;
const SCROLL_PX = 120; // Per frame: five rows, or 300 rows a second.
// In parts of the session: wide, narrow, and some in between.
const RANGES = [
  [0.043, 0.911],
  [0.613, 0.6131],
  [0.134, 0.764],
  [0.255, 0.449],
  [0.652, 0.789],
  [0.002, 0.998],
  [0.43, 0.47],
] as const;

const ms = (value: number) => `${value.toFixed(0)} ms`;
const quantile = (values: number[], part: number) =>
  [...values].sort((a, b) => a - b)[Math.floor(part * (values.length - 1))] ?? NaN;
const printRow = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function printHeader(...titles: string[]): void {
  console.log();
  printRow(...titles);
  printRow(...titles.map(() => "---"));
}

/** From a change of the view until the frame that has all its answers is painted. */
function timeChange(page: Page, fragment: string): Promise<number> {
  return page.evaluate(async (hash) => {
    const started = performance.now();
    location.hash = hash;
    do await new Promise(requestAnimationFrame);
    while (document.querySelector("[aria-busy=true]"));
    await new Promise((resolve) => setTimeout(resolve));
    if (document.querySelector("[role=alert]")) throw new Error(document.body.innerText);
    return performance.now() - started;
  }, fragment);
}

async function timeRanges(rig: Rig, url: string, session: string, hasTarget: boolean): Promise<void> {
  const info = await rig.json<{ name: string; duration_ns: number; event_count: number }>("info", session);
  const cases = [
    ["Stack tree", "tab=tree", false],
    ["Flame graph", "tab=flame&sort=allocated_bytes", false],
    ["Allocations", "tab=allocations", false],
    ["Stack tree, and the timeline zoomed to the range", "tab=tree", true],
  ] as const;
  printHeader(
    `A new range: ${info.name}, ${info.event_count.toLocaleString("en-US")} events`,
    "Median",
    "Slowest",
    "Target",
  );
  for (const [title, tab, zooms] of cases) {
    const page = await rig.open(`${url}#session=${session}&${tab}`, SCREEN);
    if (tab === "tab=tree") await page.getByRole("button", { name: "Expand heaviest path" }).click();
    await page.waitForURL(tab === "tab=tree" ? /open=/ : /session=/);
    await settled(page);
    const view = new URL(page.url()).hash;
    const times: number[] = [];
    for (const parts of RANGES) {
      const [from = 0, to = 0] = parts.map((part) => Math.round(part * info.duration_ns));
      times.push(await timeChange(page, `${view}&from=${from}ns&to=${to}ns${zooms ? `&zoom=${from}-${to}` : ""}`));
    }
    const slowest = Math.max(...times);
    const verdict = `${ms(RANGE_TARGET_MS)}: ${slowest <= RANGE_TARGET_MS ? "met" : "**missed**"}`;
    printRow(title, ms(quantile(times, 0.5)), ms(slowest), hasTarget ? verdict : "");
    await page.close();
  }
}

/** Jumps to the middle with the scroll bar, and scrolls on from there. */
async function timeScrolling(page: Page, title: string): Promise<void> {
  const measured = await page.locator(".grid").evaluate(
    async (grid, [frameCount, stepPx]) => {
      const nextFrame = () => new Promise<number>(requestAnimationFrame);
      const isBlank = () => !!grid.querySelector(".placeholder");
      const started = performance.now();
      grid.scrollTop = grid.scrollHeight / 2;
      await nextFrame();
      do await nextFrame();
      while (isBlank());
      const jumpMs = performance.now() - started;
      const intervals: number[] = [];
      let blankCount = 0;
      for (let last = await nextFrame(); intervals.length < frameCount; ) {
        // The browser does not scroll for a made-up wheel event that the page leaves to it.
        if (grid.dispatchEvent(new WheelEvent("wheel", { deltaY: stepPx, cancelable: true }))) grid.scrollTop += stepPx;
        const now = await nextFrame();
        intervals.push(now - last);
        blankCount += Number(isBlank());
        last = now;
      }
      return { jumpMs, intervals, blankCount, rowCount: Number(grid.ariaRowCount) - 1 };
    },
    [SCROLL_FRAMES, SCROLL_PX] as const,
  );
  const { jumpMs, intervals, blankCount, rowCount } = measured;
  printRow(
    title,
    rowCount.toLocaleString("en-US"),
    ms(jumpMs),
    ms(quantile(intervals, 0.5)),
    ms(quantile(intervals, 0.99)),
    `${blankCount} of ${SCROLL_FRAMES}`,
  );
  await page.close();
}

console.log(`${cpus()[0]?.model ?? ""}, ${cpus().length} cores, load ${loadavg()[0]?.toFixed(1) ?? ""} at the start.`);
const rig = new Rig();
try {
  const churn = (count: number) => rig.record("churn", [inBuild("bench/churn"), String(Math.ceil(count * SCALE))]);
  const [long, million, godot] = [await churn(50_000_000), await churn(1_000_000), await rig.record("godot", GODOT)];
  const url = await rig.view();
  await timeRanges(rig, url, long, true);
  await timeRanges(rig, url, godot, false);

  printHeader(
    "Scrolling",
    "Rows",
    "Jump to the middle",
    "Median frame",
    "99th percentile",
    "Frames with a row missing",
  );
  for (const session of [million, long]) {
    const page = await rig.open(`${url}#session=${session}&tab=allocations`, SCREEN);
    await page.getByText(/^[\d,]+ allocations$/).waitFor();
    await timeScrolling(page, "Allocations of churn");
  }
  const page = await rig.open(`${url}#session=${godot}&allocator=heap`, SCREEN);
  await page.getByRole("treegrid").press("Home");
  const started = performance.now();
  await page.keyboard.press("*");
  await settled(page);
  const openingMs = performance.now() - started;
  await timeScrolling(page, "Godot's whole tree");
  console.log(`\nOpening all of that tree took ${ms(openingMs)}.`);
} finally {
  await rig.close();
}
