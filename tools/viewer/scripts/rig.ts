// A store, heapwire's processes and a browser, for the tests and the scripts. tools/viewer/run sets its environment.
import { execFile, execFileSync, spawn, type ChildProcessByStdio } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { promisify } from "node:util";
import { chromium, firefox, type Browser, type BrowserContextOptions, type Page } from "playwright-core";

export const inBuild = (path: string): string => join(process.env.HEAPWIRE_BUILD ?? "", path);
export const inSource = (path: string): string => join(process.env.HEAPWIRE_SOURCE ?? "", path);
export const DEMO = [inBuild("bin/heapwire-demo")];
export const GODOT = ["godot3-server", "--fixed-fps", "60", "-s", "waves.gd"];

const HEAPWIRE = inBuild("bin/heapwire");
const PATIENCE_MS = 90_000;
const QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];

/** Playwright drives a stock Firefox through WebDriver BiDi, which can neither emulate a dark system nor grant these. */
const FIREFOX_PREFERENCES = { "ui.systemUsesDarkTheme": 1, "dom.events.testing.asyncClipboard": true };

export const isFirefox = basename(process.env.CHROMIUM ?? "").startsWith("firefox");

function launchBrowser(): Promise<Browser> {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return isFirefox
    ? firefox.launch({ executablePath, channel: "moz-firefox", firefoxUserPrefs: FIREFOX_PREFERENCES })
    : chromium.launch({ executablePath, args: QUIET_BROWSER });
}

export interface Running {
  process: ChildProcessByStdio<Writable, Readable, null>;
  nextLine: () => Promise<string>;
  ended: Promise<unknown>;
}

export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), "heapwire-viewer-"));
  /** What pages threw, and what they tried to load from elsewhere or against their policy. */
  readonly complaints: string[] = [];
  private readonly env = { PATH: process.env.PATH, HOME: this.folder, HEAPWIRE_STORE: join(this.folder, "store") };
  private readonly running: Running[] = [];
  private browser?: Browser;

  async heapwire(...words: string[]): Promise<string> {
    return (await promisify(execFile)(HEAPWIRE, words, { env: this.env, cwd: this.folder, maxBuffer: 1 << 30 })).stdout;
  }

  async json<T>(...words: string[]): Promise<T> {
    return JSON.parse(await this.heapwire(...words, "--json")) as T;
  }

  /** Returns the session's id. */
  async record(name: string, program: string[], flags: string[] = []): Promise<string> {
    if (program === GODOT) copyFileSync(inSource("tools/dev/workloads/waves.gd"), join(this.folder, "waves.gd"));
    await this.heapwire("run", "--name", name, ...flags, "--", ...program);
    return String((await this.json<{ id: number }>("info")).id);
  }

  start(...words: string[]): Running {
    const child = spawn(HEAPWIRE, words, { env: this.env, cwd: this.folder, stdio: ["pipe", "pipe", "ignore"] });
    const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
    const nextLine = async () => {
      const line = await lines.next();
      if (line.done) throw new Error(`heapwire ${words.join(" ")} ended early`);
      return line.value;
    };
    const started = { process: child, nextLine, ended: once(child, "exit") };
    this.running.push(started);
    return started;
  }

  /** Starts `serve` or `view` on a free port. */
  async listen(...words: string[]): Promise<Running & { address: string }> {
    const started = this.start(...words, "--listen", "127.0.0.1:0");
    return { ...started, address: (await started.nextLine()).replace(/.* /, "") };
  }

  /** Returns the viewer's URL. */
  async view(...words: string[]): Promise<string> {
    return (await this.listen("view", "--no-browser", ...words)).address;
  }

  async open(url: string, options: BrowserContextOptions = {}): Promise<Page> {
    this.browser ??= await launchBrowser();
    const page = await this.browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.complaints.push(error.stack ?? error.message));
    page.on("console", (message) => {
      if (/Content.Security.Policy|Trusted/.test(message.text())) this.complaints.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) this.complaints.push(`loaded ${request.url()}`);
    });
    await page.goto(url);
    await settled(page);
    return page;
  }

  async closePages(): Promise<void> {
    for (const context of this.browser?.contexts() ?? []) await context.close();
  }

  async close(): Promise<void> {
    await this.browser?.close();
    for (const { process: child, ended } of this.running.reverse()) {
      child.kill();
      await ended;
    }
    rmSync(this.folder, { recursive: true });
  }
}

/** Waits until the page has the answers to all that has been done in it. */
export async function settled(page: Page): Promise<void> {
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.locator("body:has(main, .state):not(:has([aria-busy=true]))").waitFor();
}

/** Drags across a graph, between two parts of its width. */
export async function dragOver(page: Page, graph: string, from: number, to: number): Promise<void> {
  const box = await page.getByRole("img", { name: graph }).locator(".u-over").boundingBox();
  if (!box) throw new Error(`the graph "${graph}" is not drawn`);
  await page.mouse.move(box.x + from * box.width, box.y + box.height / 2);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + box.height / 2, { steps: 4 });
  await page.mouse.up();
}

/** Where a graph rises above half of its height, in parts of its width. It reads the pixels, as a person would. */
export function findBump(page: Page, graph: string): Promise<[from: number, to: number]> {
  return page.getByRole("img", { name: graph }).evaluate((element): [number, number] => {
    const [canvas, area] = [element.querySelector("canvas"), element.querySelector<HTMLElement>(".u-over")];
    if (!canvas || !area) throw new Error("the graph is not drawn");
    const [left, top, width] = [area.offsetLeft, area.offsetTop + 0.6 * area.offsetHeight, area.offsetWidth].map(
      (px) => px * devicePixelRatio,
    ) as [number, number, number];
    const { data } = canvas.getContext("2d")?.getImageData(left, top, width, 1) ?? { data: [] };
    const inked = Array.from({ length: data.length / 4 }, (_, x) => x).filter((x) => data[4 * x + 3]);
    if (!inked.length) throw new Error("the graph has no bump");
    return [Math.min(...inked) / width, Math.max(...inked) / width];
  });
}
