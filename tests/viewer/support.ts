// What the browser tests share. Nothing here waits for a length of time.
import assert from "node:assert/strict";
import { after, afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";
import type { Locator, Page } from "playwright-core";
import { inBuild, isFirefox, Rig, settled, type Running } from "#rig";

export const TITLE = inBuild("tests/bin/viewer_title");
const PATIENCE_MS = 90_000;

/** A rig for one test file. Each test fails if its pages threw, or broke their content security policy. */
export function rigForFile(): Rig {
  const rig = new Rig();
  afterEach(async () => {
    await rig.closePages();
    assert.deepEqual(rig.complaints.splice(0), []);
  });
  after(() => rig.close());
  return rig;
}

/** Passes once `read` gives the expected value. */
export async function becomes<T>(read: () => Promise<T> | T, expected: T): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; ; ) {
    try {
      assert.deepEqual(await read(), expected);
      return;
    } catch (failure) {
      if (Date.now() > deadline) throw failure;
    }
    await setTimeout(30);
  }
}

/** Gives title.cpp an order, and waits until it has obeyed. */
export async function tell(title: Running, order: string): Promise<void> {
  title.process.stdin.write(`${order}\n`);
  await title.nextLine();
}

/** A running title's session begins in its own time. */
export async function awaitSession(rig: Rig, name: string, ...flags: string[]): Promise<string> {
  const read = async () => (await rig.json<{ id: number }>("info", name, ...flags)).id;
  await becomes(async () => (await read()) > 0, true);
  return String(await read());
}

export const field = (page: Page, label: string): Locator => page.getByLabel(label, { exact: true });
export const rows = (page: Page): Locator => page.locator("[role=rowgroup] > [role=row]");
export const rowWith = (page: Page, text: string): Locator =>
  rows(page).filter({ has: page.getByText(text, { exact: true }) });
export const selectedRow = (page: Page): Locator => page.getByRole("row", { selected: true });
export const cellsOf = (row: Locator): Promise<string[]> => row.getByRole("gridcell").allTextContents();
export const namesInTree = (page: Page): Promise<string[]> => rows(page).locator(".name").allTextContents();

/** The exact figures of a row, which its cells have as tooltips. */
export async function figuresOf(row: Locator): Promise<bigint[]> {
  const titles = await row
    .locator(".figure")
    .evaluateAll((cells) => cells.map((cell) => cell.getAttribute("title") ?? ""));
  return titles.map((title) => BigInt(title.replace("−", "-").replace(/[^\d-]/g, "")));
}

export async function click(page: Page, role: "button" | "link" | "checkbox", name: string | RegExp): Promise<void> {
  await page.getByRole(role, { name, exact: true }).click();
  await settled(page);
}

export async function press(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

/** What "Copy link" would give, once the address bar has caught up with the page. */
export async function linkOf(page: Page): Promise<string> {
  if (!isFirefox) await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.getByRole("button", { name: "Copy link" }).click();
  await page.getByRole("button", { name: "Copied" }).waitFor();
  const link = await page.evaluate(() => navigator.clipboard.readText());
  await becomes(() => page.url(), link);
  return link;
}
