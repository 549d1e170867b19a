// The page says what the collector says of how far a session, and each answer about it, can be trusted.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { settled } from "#rig";
import { awaitSession, becomes, click, field, figuresOf, rigForFile, rows, tell, TITLE } from "./support";

const rig = rigForFile();
const url = await rig.view();
const record = (kinds: string) => rig.record(kinds, [TITLE, "level", "2", "fail", "64"], ["--capture", kinds]);
const open = (session: string, view = "") => rig.open(`${url}#session=${session}&${view}`);
const idOf = (name: string) => awaitSession(rig, name);
const tabOf = (page: Page) => page.locator(".lower");

const [customOnly, heapOnly] = [await record("custom"), await record("heap")];

test("every view of something that was not captured says so, and not that there was none", async () => {
  const page = await open(customOnly, `allocator=heap&before=${customOnly}`);
  assert.match(await page.locator(".upper").getByRole("note").innerText(), /heap was not captured/i);
  for (const tab of ["Stack tree", "Flame graph", "Tags", "Allocations", "Failed allocations", "Comparison"]) {
    await click(page, "link", tab);
    const text = await tabOf(page).innerText();
    assert.match(text, /heap was not captured/i, tab);
    assert.doesNotMatch(text, /^No |^Nothing here|^0 /m, tab);
  }
});

test("virtual memory calls and custom allocators that were not captured are not called absent", async () => {
  for (const [view, warning] of [
    ["tab=virtual", /virtual was not captured/i],
    ["allocator=custom:1", /custom:1 was not captured/i],
  ] as const) {
    const text = await tabOf(await open(heapOnly, view)).innerText();
    assert.match(text, warning);
    assert.doesNotMatch(text, /^No |^0 /m);
  }
});

test("a comparison shows no fall or rise in what one side did not capture", async () => {
  const both = await record("heap,custom");
  for (const [after, before, side] of [
    [heapOnly, both, "After"],
    [both, heapOnly, "Before"],
  ] as const) {
    const page = await open(after, `before=${before}&tab=compare`);
    assert.match(await tabOf(page).innerText(), new RegExp(`${side}: not captured, and so not compared: custom`));
    assert.equal(await rows(page).filter({ hasText: "custom:1" }).count(), 0);
    const options = await field(page, "Allocator").locator("option").allTextContents();
    assert.equal(options.includes("custom:1, not captured"), side === "After");
  }
});

test("a session that is empty for lack of capture says what it captured", async () => {
  const page = await open(await rig.record("idle", [TITLE, "idle", "0"], ["--capture", "custom"]));
  const text = await tabOf(page).innerText();
  assert.match(text, /This session captured only custom allocators/);
  assert.doesNotMatch(text, /^No /m);
  assert.match(await page.locator(".summary").innerText(), /captured only custom allocators/);
});

test("the timeline says why it has no line for the session before", async () => {
  const page = await open(customOnly, `at=failure:1&before=${heapOnly}`);
  const text = await page.locator(".upper").getByRole("note").innerText();
  assert.match(text, /Before: custom:1 was not captured/);
  assert.match(text, /Before: the session has no failed allocations/);
});

test("unfreed figures that may be too high are called so, once and in sight", async () => {
  const title = rig.start("run", "--name", "killed", "--capture", "custom", "--", TITLE);
  await tell(title, "level 2");
  await becomes(async () => (await rig.heapwire("tree", "killed")).includes("LoadLevel"), true);
  title.process.stdin.write("die 0\n");
  await title.ended;
  const page = await open(await idOf("killed"), "tab=allocations");
  await rows(page).first().click();
  await page.getByLabel("Details").getByText("1,000 bytes not seen to be freed").waitFor();
  await settled(page);
  assert.equal((await page.getByRole("main").innerText()).match(/may be too high/g)?.length, 1);
});

test("a capture that began late says so in sight, though it is complete", async () => {
  const collector = await rig.listen("serve", "--store", "late");
  const remote = ["--collector", collector.address];
  const title = rig.start("run", ...remote, "--capture", "none", "--", TITLE);
  await tell(title, "level 2");
  await becomes(async () => (await rig.heapwire("titles", ...remote)).includes("viewer_title"), true);
  await rig.heapwire("start", "viewer_title", ...remote);
  await rig.heapwire("stop", ...remote);
  const page = await rig.open(await rig.view(...remote));
  await page.getByText("Complete", { exact: true }).waitFor();
  assert.match(await page.getByRole("alert").innerText(), /does not cover everything[^]*missing/);
  title.process.stdin.end();
});

test("a title that died of a signal says so, in its session and in the list", async () => {
  await rig.start("run", "--name", "crashed", "--", TITLE, "level", "1", "signal", "11").ended;
  const page = await open(await idOf("crashed"));
  assert.match(await page.locator(".summary").innerText(), /signal 11|SIGSEGV/);
  await click(page, "link", "Sessions");
  await page.getByRole("row", { name: /crashed Complete.*(signal 11|SIGSEGV)/ }).waitFor();
});

test("a damaged newest file is listed with its problem", async () => {
  await rig.heapwire("run", "--store", "damaged", "--name", "sound", "--", TITLE, "level", "1");
  writeFileSync(join(rig.folder, "damaged", "2.heapwire"), "not a database");
  const page = await rig.open(await rig.view("--store", "damaged"));
  await page.getByRole("row", { name: /2\.heapwire is not a heapwire session/ }).waitFor();
  await page.getByRole("row", { name: /sound Complete/ }).waitFor();
});

test("a session is not called live while its collector is silent or dead", async () => {
  const collector = await rig.listen("serve", "--store", "remote");
  const remote = ["--collector", collector.address];
  const title = rig.start("run", ...remote, "--", TITLE);
  await tell(title, "level 1");
  await awaitSession(rig, "latest", ...remote);
  const viewer = await rig.view(...remote);
  const [page, list] = [await rig.open(viewer), await rig.open(`${viewer}#sessions`)];
  const states = () => Promise.all([page, list].map((each) => each.locator("main .badge").allInnerTexts()));
  await becomes(states, [["Live"], ["Live"]]);
  collector.process.kill("SIGSTOP");
  try {
    await becomes(states, [["No answer"], ["No answer"]]);
  } finally {
    collector.process.kill("SIGCONT");
  }
  await becomes(states, [["Live"], ["Live"]]);
  collector.process.kill("SIGKILL");
  await becomes(states, [["No answer"], ["No answer"]]);
  assert.equal(await page.getByRole("button", { name: "Stop" }).count(), 0);
  title.process.stdin.end();
});

test("the last answer of a dead collector stays, marked as such, until the selection changes", async () => {
  const collector = await rig.listen("serve", "--store", "dead");
  const remote = ["--collector", collector.address];
  const title = rig.start("run", ...remote, "--capture", "custom", "--", TITLE);
  await tell(title, "level 3");
  await awaitSession(rig, "latest", ...remote);
  const page = await rig.open(await rig.view(...remote));
  const unfreed = async () => (await figuresOf(rows(page).first()))[0];
  await becomes(unfreed, 3000n);
  await page.locator(".lane.usage").waitFor();
  collector.process.kill("SIGKILL");
  // The summary, the graphs, the frames and the tree each ask again and again.
  for (let count = 0; count < 12; count++) await page.waitForResponse(/api\/query/);
  await becomes(() => page.getByText("This is the last answer").count(), 1);
  assert.deepEqual([await unfreed(), await page.locator(".lane").count()], [3000n, 3]);
  await field(page, "Filter").fill("Load");
  await tabOf(page).getByText("This cannot be shown").waitFor();
  assert.equal(await rows(page).count(), 0);
  title.process.stdin.end();
});

test("a session whose own collector died with `run` turns incomplete", async () => {
  const title = rig.start("run", "--name", "orphan", "--", TITLE);
  await tell(title, "level 1");
  const page = await open(await idOf("orphan"));
  await page.getByText("Live", { exact: true }).waitFor();
  title.process.kill("SIGKILL");
  await page.getByText("Incomplete", { exact: true }).waitFor();
  title.process.stdin.end();
});
