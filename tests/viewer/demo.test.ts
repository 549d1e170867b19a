// The demo's two leaks, found as a person would find them. tools/demo/game.c gives their sizes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { DEMO, dragOver, findBump, settled } from "#rig";
import {
  becomes,
  cellsOf,
  click,
  field,
  figuresOf,
  linkOf,
  namesInTree,
  press,
  rows,
  rowWith,
  selectedRow,
  rigForFile,
} from "./support";

interface CliNode {
  name: string;
  file?: string;
  line?: number;
  unfreed_bytes: number;
  allocated_bytes: number;
  allocation_count: number;
  children: CliNode[];
}

const MIB = 1n << 20n;
const LEAK = [280n * 5n * MIB, 280n * 5n * MIB, 280n];
const UNFREED_GRAPH = "Unfreed allocations graph";

const rig = rigForFile();
const session = await rig.record("demo", DEMO);
const url = await rig.view("demo");
const open = (view: string) => rig.open(`${url}#session=${session}&${view}`);

function find(nodes: CliNode[], name: string): CliNode | undefined {
  return nodes.find((node) => node.name === name) ?? nodes.map((node) => find(node.children, name)).find(Boolean);
}

test("dragging over the bump leads to LeakMemorySometimes under Process, with the CLI's figures", async () => {
  const page = await rig.open(url);
  const [start, end] = await findBump(page, UNFREED_GRAPH);
  await dragOver(page, UNFREED_GRAPH, start - 0.03, end + 0.03);
  await click(page, "checkbox", "Unfreed only");
  await rowWith(page, "virtual").locator(".twisty").click();
  await rowWith(page, "LeakMemorySometimes").waitFor();

  const names = await namesInTree(page);
  assert.equal(names[names.indexOf("LeakMemorySometimes") - 1], "Process");
  assert(!names.includes("UpdateEnemyPositions"));
  const [leak, caller] = [rowWith(page, "LeakMemorySometimes"), rowWith(page, "Process")];
  assert.equal(Number(await leak.getAttribute("aria-level")), Number(await caller.getAttribute("aria-level")) + 1);

  const range = ["--from", await field(page, "From").inputValue(), "--to", await field(page, "To").inputValue()];
  const { roots } = await rig.json<{ roots: CliNode[] }>(
    "tree",
    "demo",
    "--unfreed",
    "--allocator",
    "virtual",
    ...range,
  );
  const told = find(find(roots, "Process")?.children ?? [], "LeakMemorySometimes");
  assert(told);
  assert.deepEqual(
    await figuresOf(leak),
    [told.unfreed_bytes, told.allocated_bytes, told.allocation_count].map(BigInt),
  );
  assert.deepEqual(await figuresOf(leak), LEAK);
  assert.deepEqual(await cellsOf(leak), [
    "1.37 GiB",
    "1.37 GiB",
    "280",
    "LeakMemorySometimes",
    `game.c:${told.line ?? 0}`,
  ]);

  await leak.click();
  const pasted = await rig.open(await linkOf(page));
  assert.deepEqual(await namesInTree(pasted), names);
  assert.deepEqual(await figuresOf(selectedRow(pasted)), LEAK);
  assert.match(await pasted.getByLabel("Selected node").innerText(), /Unfreed 1,468,006,400 bytes in 280 allocations/);
});

test("the keyboard moves through the tree, and opens and closes it", async () => {
  const page = await open("allocator=virtual&filter=leakmemory");
  const selectedName = () => selectedRow(page).locator(".name").textContent();
  await page.getByRole("treegrid").focus();
  await press(page, "h");
  await becomes(selectedName, "LeakMemorySometimes");
  await press(page, "ArrowLeft", "ArrowLeft");
  assert.equal(await selectedName(), "Process");
  await press(page, "ArrowDown");
  assert.equal(await selectedName(), "UpdateEnemyPositions");
  await press(page, "ArrowRight", "ArrowRight");
  assert.deepEqual(await figuresOf(selectedRow(page)), [0n, 9n * 5n * MIB, 9n]);
  await press(page, "Home", "Enter");
  assert.deepEqual(await namesInTree(page), ["virtual"]);
});

test("the tree is inverted and sorted, and its columns are chosen", async () => {
  const page = await open("allocator=virtual&filter=leakmemory");
  await click(page, "checkbox", "Invert");
  assert.deepEqual(await namesInTree(page), ["virtual", "LeakMemorySometimes", "Process", "UpdateEnemyPositions"]);
  await click(page, "button", "Unfreed Size");
  assert.deepEqual((await namesInTree(page)).slice(2), ["UpdateEnemyPositions", "Process"]);
  await page.getByText("Columns").click();
  await click(page, "checkbox", "Allocated Size");
  await click(page, "checkbox", "Unfreed Count");
  assert.deepEqual(await figuresOf(rowWith(page, "LeakMemorySometimes")), [LEAK[0], 280n, 289n]);
});

test("a mark selects up to the next, a double click a frame, and Back the range before", async () => {
  const page = await open("allocator=virtual&filter=Process");
  await click(page, "button", "boss_fight");
  assert.equal(await field(page, "To").inputValue(), "mark:boss_defeated");
  await click(page, "button", "Zoom to selection");
  await page.getByRole("img", { name: UNFREED_GRAPH }).dblclick();
  await becomes(async () => /^frame:[56]\d$/.test(await field(page, "From").inputValue()), true);
  await settled(page);
  assert.deepEqual(await figuresOf(rowWith(page, "virtual")), [14n * 5n * MIB, 14n * 5n * MIB, 14n]);
  await click(page, "button", "Zoom to selection");
  const frame = (await field(page, "From").inputValue()).replace("frame:", "");
  await page.getByRole("img", { name: "Frames" }).getByText(`${frame} · `).waitFor();
  await page.goBack();
  await page.goBack();
  await becomes(() => field(page, "From").inputValue(), "mark:boss_fight");
});

test("jumping to the peak shows what was live then", async () => {
  const page = await rig.open(url);
  await click(page, "button", "Jump to peak");
  const { allocators } = await rig.json<{ allocators: { peak_bytes: number }[] }>(
    "counters",
    "demo",
    "--allocator",
    "virtual",
  );
  assert.equal((await figuresOf(rowWith(page, "virtual")))[0], BigInt(allocators[0]?.peak_bytes ?? 0));
});

test("the flame graph's boxes are as wide as their figures, and one can be zoomed into", async () => {
  const page = await open("tab=flame&allocator=virtual&filter=leakmemory&sort=allocation_count");
  const widthOf = async (name: string) => (await page.locator(`.flame [title="${name}"]`).boundingBox())?.width ?? 0;
  const whole = await widthOf("virtual");
  assert(Math.abs((await widthOf("Process")) - (whole * 280) / 289) < 1);
  await click(page, "button", /^UpdateEnemyPositions/);
  assert.equal(await widthOf("LeakMemorySometimes"), whole);
});

test("a texture's row has its user data, and leads to each free with its stack", async () => {
  const page = await open("tab=allocations&unfreed=1&from=mark:boss_fight&to=mark:boss_defeated&allocator=custom:1");
  await page.getByText("20 allocations").waitFor();
  assert.deepEqual(await figuresOf(rows(page).first()), [336n << 10n, 16n << 10n]);
  await rowWith(page, "0x1032").click(); // The asset of frame 50.
  const callers = async (stack: string) =>
    (await page.getByLabel(stack).locator(".function").allTextContents()).slice(0, 2);
  await becomes(() => callers("Stack of the allocation"), ["PoolAllocate", "LoadTexture"]);
  await page.getByText("16.0 KiB (16,384 bytes) never freed").waitFor();
  await click(page, "link", /^Freed 256 KiB/);
  assert.deepEqual(await callers("Stack of the free"), ["PoolFree", "DropTopMip"]);
  await click(page, "link", /^Freed 64.0 KiB/);
  assert.deepEqual(await callers("Stack of the free"), ["PoolFree", "UnloadTexture"]);
});

test("the virtual memory calls have their flags, and lead to the call that released them", async () => {
  const page = await open("tab=virtual&filter=UpdateEnemyPositions");
  await becomes(() => rows(page).count(), 9);
  assert.match(await rows(page).first().innerText(), /mmap PROT_READ \| PROT_WRITE/);
  await rows(page).first().click();
  await click(page, "link", /^Released 5.00 MiB/);
  assert.match(
    await page.getByRole("complementary").innerText(),
    /munmap[^]*LeakMemorySometimes[^]*UpdateEnemyPositions/,
  );
});

test("an empty range, a wrong time and a wrong session each say so", async () => {
  const page = await open("filter=NoSuchFunction");
  await page.getByText("No allocations in this session match").waitFor();
  await click(page, "button", "Clear the filters");
  await field(page, "From").fill("mark:nowhere");
  await press(page, "Enter");
  assert.match(await page.getByRole("alert").innerText(), /no mark "nowhere"/);
  await page.goto(`${url}#session=99`);
  await page.getByText(/No session '99'/).waitFor();
});

test("the theme follows the system until the other is chosen", async () => {
  const page = await rig.open(url, { colorScheme: "dark" });
  const isDark = () =>
    page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice("rgb(".length)) < 128);
  assert(await isDark());
  await click(page, "button", "Light theme");
  await page.reload();
  await settled(page);
  assert(!(await isDark()));
});
