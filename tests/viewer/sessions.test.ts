// Live, compared, incomplete, large and oddly named sessions. title.cpp gives their figures.
import assert from "node:assert/strict";
import { test } from "node:test";
import { settled } from "#rig";
import {
  becomes,
  cellsOf,
  click,
  figuresOf,
  linkOf,
  namesInTree,
  press,
  rows,
  rowWith,
  selectedRow,
  tell,
  TITLE,
  rigForFile,
} from "./support";

const MARKUP = `<img src=x onerror="document.title='hit'"><b>&amp;`;

const rig = rigForFile();
const url = await rig.view();
const record = (name: string, ...orders: (string | number)[]) => rig.record(name, [TITLE, ...orders.map(String)]);
const open = (session: string, view = "") => rig.open(`${url}#session=${session}&allocator=custom:1&${view}`);

test("an empty store says how to record", async () => {
  const page = await rig.open(url);
  await page.getByText("No sessions yet").waitFor();
  await page.getByText("No title is connected").waitFor();
});

test("a waiting title is started, followed while it runs, and stopped, through a remote collector", async () => {
  const collector = await rig.listen("serve", "--store", "remote");
  const title = rig.start("run", "--collector", collector.address, "--capture", "none", "--", TITLE);
  const page = await rig.open(await rig.view("--collector", collector.address));
  await click(page, "checkbox", "Heap");
  await click(page, "checkbox", "Virtual memory");
  await page.getByLabel("Session name").fill("on air");
  await click(page, "button", "Start");
  await page.getByText("Live", { exact: true }).waitFor();

  await tell(title, "level 3");
  await becomes(() => figuresOf(rowWith(page, "custom:1")), [3000n, 3000n, 3n]);
  // The pointer rests at the right edge, and the graph moves on under it.
  const graph = page.getByRole("img", { name: "Memory usage graph" });
  await graph.hover({ position: { x: ((await graph.boundingBox())?.width ?? 0) - 2, y: 20 } });
  await tell(title, "level 4");
  await becomes(() => figuresOf(rowWith(page, "custom:1")), [7000n, 7000n, 7n]);
  await page.getByRole("tooltip").getByText("7,000 bytes").waitFor();
  const info = await rig.json<{ capture: string[] }>("info", "on air", "--collector", collector.address);
  assert.deepEqual(info.capture, ["custom"]);

  await click(page, "link", "Sessions");
  await page.getByRole("row", { name: /on air Live/ }).waitFor();
  await click(page, "button", "Stop");
  await page.getByRole("row", { name: /on air Complete/ }).waitFor();
  await page.getByRole("button", { name: "Start" }).waitFor();

  collector.process.kill();
  await page.getByRole("alert").first().waitFor();
  // The titles and the sessions are each asked for again and again, and both fail.
  for (let count = 0; count < 6; count++) await page.waitForResponse(/api\/query/);
  assert.equal(await page.getByRole("alert").count(), 1);
  assert.match(await page.getByRole("alert").innerText(), /the collector at/);
});

test("a title that is killed leaves a banner and a shaded gap", async () => {
  const title = rig.start("run", "--name", "killed", "--", TITLE);
  await tell(title, "level 2");
  await becomes(async () => (await rig.heapwire("tree", "killed")).includes("LoadLevel"), true);
  const page = await rig.open(await rig.view("killed"));
  assert.equal(await page.getByRole("alert").count(), 0);
  title.process.stdin.write("die 0\n");
  await page.getByRole("alert").getByText("This session is incomplete.").waitFor();
  await page.getByRole("img", { name: /^Gap: / }).waitFor();
});

test("a comparison overlays the counters, and colours what grew and what shrank", async () => {
  const [before, after] = [
    await record("old", "level", 10, "sounds", 8),
    await record("new", "level", 25, "sounds", 3),
  ];
  const page = await open(after);
  await page.getByLabel("Compare with").selectOption(before);
  await page.getByRole("treegrid", { name: "Comparison" }).waitFor();
  const [grew, shrank] = [rowWith(page, "LoadLevel(unsigned long)"), rowWith(page, "LoadSounds(unsigned long)")];
  assert.deepEqual(await figuresOf(grew), [15_000n, 10_000n, 25_000n, 15_000n, 15n]);
  assert.deepEqual(await figuresOf(shrank), [-1500n, 2400n, 900n, -1500n, -5n]);
  const redness = (row: typeof grew) =>
    row.locator(".function").evaluate((name) => {
      const [red = 0, green = 0] = getComputedStyle(name).color.match(/\d+/g)?.map(Number) ?? [];
      return Math.sign(red - green);
    });
  assert.deepEqual([await redness(grew), await redness(shrank)], [1, -1]);
  await click(page, "button", "Expand heaviest path");
  await becomes(() => figuresOf(selectedRow(page)), [15_000n, 10_000n, 25_000n, 15_000n, 15n]);

  const graph = page.getByRole("img", { name: "Memory usage graph" });
  await graph.hover({ position: { x: 100, y: 20 } });
  await page.getByRole("tooltip").getByText("custom:1, before").waitFor();
});

test("names that hold HTML stay text, in every view and through the URL", async () => {
  const page = await rig.open(`${url}#session=${await record(MARKUP, "markup", 64, "level", 1)}&filter=Draw`);
  const expectOnlyText = async (...texts: string[]) => {
    for (const text of texts) await page.getByRole("main").getByText(text).first().waitFor();
    assert.equal(await page.locator("main img, main script, main b b").count(), 0);
    assert.notEqual(await page.title(), "hit");
  };
  await expectOnlyText("Draw<script>", "Draw<img>");
  assert.equal(await page.title(), `${MARKUP} · heapwire`);
  assert.equal((await namesInTree(page))[0], `${MARKUP} (custom:1)`);
  // The flag of the failure that follows may lie over the middle of the mark.
  await page.locator(".mark").getByRole("button", { name: MARKUP }).dispatchEvent("click");
  const pasted = await rig.open(await linkOf(page));
  assert.equal(await pasted.getByLabel("From", { exact: true }).inputValue(), `mark:${MARKUP}`);
  assert.deepEqual(await figuresOf(rows(pasted).first()), [128n, 128n, 2n]);

  await click(page, "link", "Flame graph");
  await expectOnlyText("Draw<script>");
  await click(page, "link", "Allocations");
  await rows(page).first().click();
  await expectOnlyText("Draw<script>");
  await click(page, "button", /^Failed allocation: 64 B/);
  await expectOnlyText("DrawMarkup");
  await click(page, "link", "Tags");
  assert.deepEqual(await figuresOf(rowWith(page, MARKUP)), [128n, 2n, 128n, 2n]);
  await click(page, "link", MARKUP);
  await expectOnlyText(`Tag ${MARKUP}`, "Draw<img>");
  await click(page, "link", "Sessions");
  await expectOnlyText(MARKUP);
});

test("a comparison has an allocator that only the earlier session used, and draws that session's own range", async () => {
  const [before, after] = [await record("pooled", "level", 1, "pool", 700), await record("plain", "level", 1)];
  const page = await rig.open(`${url}#session=${after}&before=${before}&tab=compare&beforeFrom=frame:0`);
  await page.getByRole("button", { name: "custom:2" }).waitFor();
  await page.getByRole("img", { name: "Range before" }).waitFor();
  await page.getByLabel("Allocator").selectOption("custom:2");
  await becomes(() => figuresOf(rows(page).first()), [-700n, 700n, 0n, -700n, -1n]);
});

test("the tags of an allocator and what has none add up to it", async () => {
  const page = await open(await record("tagged", "markup", 64, "level", 3), "tab=tags");
  assert.deepEqual(await figuresOf(rows(page).first()), [3128n, 5n, 3128n, 5n]);
  assert.deepEqual(await figuresOf(rowWith(page, "(no tag)")), [3000n, 3n, 3000n, 3n]);
});

test("allocators are sorted too, and Back undoes a switch", async () => {
  const page = await rig.open(`${url}#session=${await record("pools", "level", 1, "pool", 1 << 30)}`);
  assert.equal((await namesInTree(page))[0], "custom:2");
  await click(page, "checkbox", "Invert");
  await page.goBack();
  await becomes(() => page.getByLabel("Invert").isChecked(), false);
});

test("the unfreed graph counts what was live as of a moment", async () => {
  const session = await record("freed", "level", 5000, "free", 0);
  const paintedShare = async (view: string) =>
    (await open(session, view)).locator("[data-lane=unfreed] canvas").evaluate((canvas: HTMLCanvasElement) => {
      const { data } = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height) ?? { data: [] };
      let count = 0;
      for (let i = 0; i < data.length; i += 4) count += Number((data[i + 1] ?? 0) - (data[i] ?? 0) > 80);
      return count;
    });
  assert.equal(await paintedShare(""), 0);
  assert((await paintedShare("at=frame:1")) > 0);
});

test("a live list with its newest rows first holds still while one is selected", async () => {
  const title = rig.start("run", "--name", "growing", "--", TITLE);
  await tell(title, "level 3");
  await becomes(async () => (await rig.heapwire("tree", "growing")).includes("LoadLevel"), true);
  const { id } = await rig.json<{ id: number }>("info", "growing");
  const page = await open(String(id), "tab=allocations&descending=1");
  await page.getByText("3 allocations").waitFor();
  await rows(page).first().click();
  await tell(title, "level 2000");
  await page.getByText(/2,0\d\d events/).waitFor();
  await page.getByText(/^3 allocations, up to/).waitFor();
  assert.equal((await cellsOf(selectedRow(page)))[6], "0x3");
  await page.getByLabel("Details").getByRole("button", { name: "Close" }).click();
  await page.getByText("2,003 allocations").waitFor();
  title.process.stdin.end();
});

test("a size past 2^53 is exact", async () => {
  const huge = 2n ** 62n + 1n;
  const page = await open(await record("huge", "block", String(huge), "block", 2));
  assert.deepEqual(await figuresOf(rowWith(page, "custom:1")), [huge + 2n, huge + 2n, 2n]);
});

test("of a million rows, only those in sight are fetched and drawn", async () => {
  const page = await open(await record("long", "level", 1_000_000));
  const fetched: Promise<number>[] = [];
  page.on("requestfinished", (request) => fetched.push(request.sizes().then((sizes) => sizes.responseBodySize)));
  await click(page, "link", "Allocations");
  await page.getByText("1,000,000 allocations").waitFor();
  const firstInSight = async () => {
    const box = await page.getByRole("grid").boundingBox();
    return page.evaluate(([x, y]) => Number(document.elementFromPoint(x, y)?.closest("[role=row]")?.ariaRowIndex) - 1, [
      (box?.x ?? 0) + 50,
      (box?.y ?? 0) + 30,
    ] as const);
  };

  await page.getByRole("grid").evaluate((grid) => (grid.scrollTop = grid.scrollHeight / 2));
  await becomes(async () => Math.round((await firstInSight()) / 1000), 500);
  const middle = await firstInSight();
  await rowWith(page, `0x${middle.toString(16)}`).waitFor();
  await page.getByRole("grid").hover();
  await page.mouse.wheel(0, 5 * 24);
  await becomes(firstInSight, middle + 5);

  await page.getByRole("grid").focus();
  await press(page, "End");
  await becomes(async () => (await cellsOf(selectedRow(page)))[6], "0xf4240");
  await page.getByLabel("Details").getByText("0xf4240").waitFor();
  assert((await rows(page).count()) < 60);
  assert((await Promise.all(fetched)).reduce((sum, bytes) => sum + bytes) < 500_000);
  assert.equal((await cellsOf(selectedRow(await rig.open(await linkOf(page)))))[6], "0xf4240");

  await click(page, "button", "Address");
  await click(page, "button", "Address");
  assert.equal((await cellsOf(rows(page).first()))[6], "0xf4240");
});

test("of a tree of 200,000 nodes, only those in sight are drawn", async () => {
  const page = await open(await record("wide", "branches", 16));
  const above = (await rows(page).count()) - 3;
  await rows(page).first().click();
  await press(page, "*");
  await settled(page);
  // Below the callers: every Branch, and an Allocate for each leaf.
  assert.equal(
    Number(await page.getByRole("treegrid").getAttribute("aria-rowcount")) - 1,
    above + (2 ** 17 - 1) + 2 ** 16,
  );
  await press(page, "End");
  assert.deepEqual(await figuresOf(selectedRow(page)), [1n, 1n, 1n]);
  assert((await rows(page).count()) < 60);
});
