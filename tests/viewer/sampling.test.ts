// The page marks the figures of a sampled heap as estimates, and shows no change where there is only noise.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cellsOf, rigForFile, rows, TITLE } from "./support";

const rig = rigForFile();
const url = await rig.view();
const open = (session: string, view: string) => rig.open(`${url}#session=${session}&${view}`);

// A kept block has 64 intervals, so it is as good as certain to be in the sample.
const SAMPLE = ["--sample", "16KiB"];
const record = (name: string, mebibytes: string, flags: string[]) =>
  rig.record(name, [TITLE, "keep", mebibytes, "level", "2"], flags);
const [exact, sampled, larger] = [
  await record("exact", "4", []),
  await record("sampled", "4", SAMPLE),
  await record("larger", "9", SAMPLE),
];

test("the heap's totals have a tilde and an error, and a pool's have neither", async () => {
  const page = await open(sampled, "tab=tree");
  assert.match(await page.locator(".summary").innerText(), /sampled once in 16.0 KiB/);
  assert.match((await cellsOf(rows(page).filter({ hasText: "heap" }).first()))[0] ?? "", /^~4\.\d\d MiB ±[\d.]+ KiB$/);
  assert.equal((await cellsOf(rows(page).filter({ hasText: "custom:1" }).first()))[0], "1.95 KiB");
});

test("an allocation keeps its size and says what it stands for", async () => {
  const page = await open(sampled, "tab=allocations&allocator=heap");
  const cells = await cellsOf(rows(page).filter({ hasText: "1.00 MiB" }).first());
  assert.deepEqual(cells.slice(2, 4), ["1.00 MiB", "~1.00 MiB"]);
});

test("a comparison has the change that is real, and none between a sample and its whole", async () => {
  const grown = await open(larger, `before=${sampled}&tab=compare&allocator=heap`);
  assert.match((await cellsOf(rows(grown).first()))[0] ?? "", /^~\+[45]\.\d\d MiB ±/);
  const same = await open(sampled, `before=${exact}&tab=compare&allocator=heap&filter=Keep`);
  assert.match(await same.locator(".lower").innerText(), /counts only if it is larger than sampling can explain/);
  assert.equal(await rows(same).count(), 0);
});
