// Figures as text, rounded as the CLI rounds them. They stay bigint up to here, so the exact forms are exact.
import type { Frame } from "#messages";

const SECOND = 1_000_000_000n;

export const count = (value: bigint | number): string => value.toLocaleString("en-US");
export const counted = (value: bigint | number, noun: string): string =>
  `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
export const hex = (value: bigint): string => `0x${value.toString(16)}`;

/** Three significant digits, or nothing if the value rounds to `limit` units or more. */
function scaled(value: bigint, scale: bigint, limit: bigint, unit: string): string | undefined {
  const thousandths = (value * 1000n) / scale;
  const [hundredths, tenths, whole] = [
    (thousandths + 5n) / 10n,
    (thousandths + 50n) / 100n,
    (thousandths + 500n) / 1000n,
  ];
  if (whole >= limit) return undefined;
  if (hundredths < 1000n) return `${(Number(hundredths) / 100).toFixed(2)} ${unit}`;
  return `${tenths < 1000n ? (Number(tenths) / 10).toFixed(1) : whole} ${unit}`;
}

export function size(bytes: bigint): string {
  if (bytes < 1024n) return `${bytes} B`;
  const forms = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map((unit, i) =>
    scaled(bytes, 1024n << BigInt(10 * i), 1024n, unit),
  );
  return forms.find(Boolean) ?? exactSize(bytes);
}

export const exactSize = (bytes: bigint): string => counted(bytes, "byte");
export const fullSize = (bytes: bigint): string =>
  bytes < 1024n ? exactSize(bytes) : `${size(bytes)} (${exactSize(bytes)})`;

export function signed(value: bigint, format: (magnitude: bigint) => string): string {
  return value < 0n ? `−${format(-value)}` : `${value ? "+" : ""}${format(value)}`;
}

/** An error of 0 means that the figure is exact. */
export const estimate = (figure: string, error: bigint): string => (error ? `~${figure}` : figure);
export const withError = (figure: string, error: bigint, format: (value: bigint) => string): string =>
  error ? `~${figure} ±${format(error)}` : figure;

export function duration(ns: bigint): string {
  if (ns < 1000n) return ns ? `${ns} ns` : "0 s";
  const short = scaled(ns, 1000n, 1000n, "µs") ?? scaled(ns, 1_000_000n, 1000n, "ms") ?? scaled(ns, SECOND, 60n, "s");
  if (short) return short;
  const seconds = (ns + SECOND / 2n) / SECOND;
  const two = (value: bigint) => String(value % 60n).padStart(2, "0");
  return seconds < 3600n
    ? `${seconds / 60n}m ${two(seconds)}s`
    : `${seconds / 3600n}h ${two(seconds / 60n)}m ${two(seconds)}s`;
}

const seconds = (ns: bigint): string => `${ns / SECOND}.${String(ns % SECOND).padStart(9, "0")}`;

/** A moment, to the microsecond. */
export const time = (ns: bigint): string => `${seconds(ns).slice(0, -3)}s`;

/** A moment as the CLI and the collector read it back. */
export const exactTime = (ns: bigint): string => `${seconds(ns).replace(/\.?0*$/, "")}s`;

export function date(unixNs: bigint): string {
  return new Date(Number(unixNs / 1_000_000n)).toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "short" });
}

export const share = (part: bigint, whole: bigint): number => (whole ? Number(part) / Number(whole) : 0);

/** Control characters, and those that turn the direction of the text around them, would hide or reorder it. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

export function sentence(text: string): string {
  return printable(text.charAt(0).toUpperCase() + text.slice(1)) + (/[.?]$/.test(text) ? "" : ".");
}

export const allocatorLabel = (allocator: string, name: string): string =>
  name && name !== allocator ? `${printable(name)} (${allocator})` : allocator;

/** The file and line, or else the module. */
export function source(frame: Frame, whole = false): string {
  if (!frame.file) return printable(frame.module);
  const file = whole ? frame.file : frame.file.replace(/^.*[/\\]/s, "");
  return printable(frame.line ? `${file}:${frame.line}` : file);
}
