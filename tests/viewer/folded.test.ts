// A session whose older part is folded. tests/fixtures/make_format_2_folded.py gives the figures.
import assert from "node:assert/strict";
import { copyFile, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { dragOver, settled } from "#rig";
import { becomes, click, field, figuresOf, rigForFile, rowWith } from "./support";

const rig = rigForFile();
const folder = await realpath(await mkdtemp(join(tmpdir(), "heapwire-folded-")));
after(() => rm(folder, { recursive: true }));
const path = join(folder, "folded.heapwire");
await copyFile(join(process.env.HEAPWIRE_SOURCE ?? "", "tests/fixtures/format-2-folded.heapwire"), path);
const url = await rig.view(path);
const link = (more: string) => `${url}#session=${path}&${more}`;

test("the timeline shows where the window starts, and has graphs and totals before it", async () => {
  const page = await rig.open(link("zoom=1234567890-5678901234&from=mark:level%232&to=mark:level%235"));
  await page.getByRole("img", { name: /^Folded before 1\d/ }).waitFor();
  await page.locator("[data-lane=usage] canvas").first().waitFor();
  await becomes(async () => (await figuresOf(rowWith(page, "heap")))[0], 3000n);
  assert.equal(await page.getByText("This cannot be shown").count(), 0);

  // A range that is dragged there moves to moments whose totals are known.
  await dragOver(page, "Memory usage", 0.31, 0.62);
  await settled(page);
  assert.match(await field(page, "From").inputValue(), /^\d(\.\d)?s$/);
  await rowWith(page, "heap").waitFor();
  assert.equal(await page.getByText("This cannot be shown").count(), 0);
});

test("the list has the window's allocations, and the unfreed ones of the whole session", async () => {
  const page = await rig.open(link("tab=allocations"));
  await page.getByText(/^\d+ allocations since 1\d/).waitFor();
  await click(page, "checkbox", "Unfreed only");
  await page.getByText(/^22 allocations$/).waitFor();

  const refused = await rig.open(link("tab=allocations&from=2s"));
  await refused.getByText(/earliest time that this can be answered for/).waitFor();
});
