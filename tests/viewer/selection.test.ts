// Each figure is that of the selection that the page names, and of the present. title.cpp gives the figures.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { settled } from "#rig";
import {
  awaitSession,
  becomes,
  click,
  field,
  figuresOf,
  press,
  rigForFile,
  rows,
  rowWith,
  tell,
  TITLE,
} from "./support";

const rig = rigForFile();
const url = await rig.view();
const record = (orders: string) => rig.record("run", [TITLE, ...orders.split(" ")], ["--capture", "custom"]);
const open = (session: string, view = "") => rig.open(`${url}#session=${session}&${view}`);
const unfreedOf = async (page: Page, name: string) => (await figuresOf(rowWith(page, name)))[0];

// custom:1 peaks at 9,000 bytes, when Audio has 50. Audio peaks later, at 150.
const peaked = await record("audio 2 level 9 free 0 audio 2 audio 2 level 1");
const starved = await record("textures 2 level 3 fail 11 level 4 fail 22 markup 33");

async function choose(page: Page, label: string): Promise<void> {
  await field(page, "Allocator").selectOption({ label });
  await settled(page);
}

/** The change in unfreed bytes of the first row, and its figures before and after. */
const firstChange = async (page: Page) => (await figuresOf(rows(page).first())).slice(0, 3);

test("a pool that has another id in the session before is compared with its namesake", async () => {
  const before = await record("textures 1 audio 2 audio 2");
  const page = await open(await record("audio 1 audio 1 audio 1 textures 2"), `before=${before}&tab=compare`);
  await choose(page, "Textures (custom:2)");
  await page.getByText("No stack differs").waitFor();
  await choose(page, "Audio (custom:1)");
  assert.deepEqual(await firstChange(page), [50n, 100n, 150n]);
  assert.equal(await page.getByRole("note").count(), 0);

  await page.getByRole("img", { name: "Memory usage graph" }).hover({ position: { x: 100, y: 20 } });
  await page.getByRole("tooltip").getByText("Audio, before").waitFor();

  // Before, the textures peaked ahead of all audio. After, they did so behind it.
  await field(page, "As of").fill("peak:custom:2");
  await press(page, "Enter");
  assert.deepEqual(await firstChange(page), [150n, 0n, 150n]);
});

test("a pool is not compared with another that once had its id", async () => {
  const [one, two] = [await record("textures 2"), await record("textures 1 audio 2")];
  const gained = await open(two, `before=${one}&tab=compare`);
  await choose(gained, "Audio (custom:2)");
  assert.deepEqual(await firstChange(gained), [50n, 0n, 50n]);

  const lost = await open(one, `before=${two}&tab=compare`);
  await choose(lost, "Audio (custom:2), only before");
  assert.deepEqual(await firstChange(lost), [-50n, 50n, 0n]);
  assert.deepEqual(await lost.locator(".lane.usage .legend button").allTextContents(), ["Audio"]);
});

test("an id that only the session before has stands for the same pool on both sides", async () => {
  const [before, after] = [await record("audio 3"), await record("audio 2 audio 2")];
  const page = await open(after, `before=${before}&tab=compare&allocator=custom:3`);
  assert.deepEqual(await firstChange(page), [50n, 50n, 100n]);
});

test("an empty Tags tab blames the selection if the session has tags", async () => {
  const tagged = await record("level 1 audio 2");
  for (const [session, view, reason] of [
    [tagged, "allocator=custom:2&at=frame:1", /^No allocations in this range match/],
    [tagged, "allocator=custom:1", /^No tagged allocations in this session match/],
    [await record("level 1"), "", /heapwire_push_tag/],
  ] as const) {
    const page = await open(session, `tab=tags&${view}`);
    const text = await page.locator(".lower .state:not(.waiting)").innerText();
    assert.match(text, reason);
    assert.equal(text.includes("heapwire_push_tag"), session !== tagged);
  }
});

test("a comparison follows a live session, and is final once that is stopped", async () => {
  const before = await record("level 2");
  const title = rig.start("run", "--name", "stopped", "--capture", "custom", "--", TITLE);
  await tell(title, "level 3");
  const page = await open(await awaitSession(rig, "stopped"), `before=${before}&tab=compare&invert=1`);
  await becomes(() => firstChange(page), [1000n, 2000n, 3000n]);
  await tell(title, "level 1");
  await becomes(() => firstChange(page), [2000n, 2000n, 4000n]);
  await tell(title, "level 5");
  await click(page, "button", "Stop");
  await page.getByText("Complete", { exact: true }).waitFor();
  await settled(page);
  assert.deepEqual(await firstChange(page), [7000n, 2000n, 9000n]);
  title.process.stdin.end();
});

test("jumping to the peak leaves every allocator in sight, and a tag does not move the moment", async () => {
  const page = await open(peaked, "tab=tags");
  await click(page, "button", "Jump to peak");
  assert.equal(await field(page, "Allocator").inputValue(), "");
  assert.equal(await unfreedOf(page, "Audio"), 50n);
  await click(page, "link", "Audio");
  assert.equal(await unfreedOf(page, "Audio (custom:2)"), 50n);
});

test("a plain peak stays that of the allocator that was chosen when it was given", async () => {
  const page = await open(peaked, "allocator=custom:1&at=peak");
  await choose(page, "Audio (custom:2)");
  assert.equal(await unfreedOf(page, "Audio (custom:2)"), 50n);
  await field(page, "As of").fill("peak");
  await press(page, "Enter");
  await choose(page, "All allocators");
  assert.deepEqual([await unfreedOf(page, "Audio (custom:2)"), await unfreedOf(page, "custom:1")], [150n, 0n]);
  assert.equal(await field(page, "As of").inputValue(), "peak:custom:2");
});

test("the timeline draws an allocator that a link gives by name, and says that a tag narrows no graph", async () => {
  const page = await open(peaked, "allocator=Audio&tag=Audio");
  assert.deepEqual(await page.locator(".lane.usage .legend button").allTextContents(), ["Audio"]);
  assert.equal(await page.locator(".lane", { hasText: "unfiltered" }).count(), 3);
});

test("what was live at a failure is shown whatever was selected before", async () => {
  const page = await open(starved, "tab=failures&allocator=custom:1&filter=Starve&from=frame:3");
  await click(page, "link", "What was live then?");
  const unfreed = await Promise.all(
    [/custom:1/, /custom:2/].map(async (hasText) => (await figuresOf(rows(page).filter({ hasText })))[0]),
  );
  assert.deepEqual(unfreed, [7000n, 4000n]);
});

test("the failed allocations are those of the selection, and a flag leads to its own", async () => {
  const page = await open(starved, "tab=failures&from=frame:3");
  assert.deepEqual(await figuresOf(rows(page)), [22n, 33n]);
  await field(page, "Filter").fill("starve");
  await becomes(() => figuresOf(rows(page)), [22n]);
  await choose(page, "Textures (custom:2)");
  await page.getByText("No failed allocations in this range match").waitFor();
  const flag = page.locator(".failure button").last();
  const [size] = /\d+/.exec((await flag.getAttribute("title")) ?? "") ?? [];
  await flag.click();
  await page
    .getByLabel("Details")
    .getByText(`${size ?? ""} bytes`, { exact: true })
    .waitFor();
});
