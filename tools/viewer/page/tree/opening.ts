// Which nodes are open. View.open lists the user's wishes, each a letter and a node's key, with dots between them.
// A wish such as "the heaviest path from here" is kept as such, so it is short, and holds for any range.
import { splitList } from "../view";
import { keyNumber, type Node, type Unfolding } from "./model";

export const Wish = { open: "o", closed: "c", heaviest: "h", all: "a" } as const;
type Wishes = Map<string, string>;

export interface Row {
  node: Node;
  root: Node;
  depth: number;
  isOpen: boolean;
}

const parse = (open: string): Wishes => new Map(splitList(open, ".").map((word) => [word.slice(1), word.charAt(0)]));

export function unfoldingOf(open: string): Unfolding {
  const wishes = [...parse(open)];
  const keys = (wanted: string) => wishes.filter(([, wish]) => wish === wanted).map(([key]) => keyNumber(key));
  return { children: keys(Wish.open), firstPaths: keys(Wish.heaviest), subtrees: keys(Wish.all) };
}

/** The wishes with this one for the node, and none for what lies below it. */
export function withWish(open: string, node: Node, wish: string): string {
  const wishes = parse(open);
  for (const pending = [node]; pending.length; ) {
    const next = pending.pop();
    if (next) wishes.delete(next.key);
    for (const child of next?.children ?? []) pending.push(child);
  }
  wishes.set(node.key, wish);
  return [...wishes].map(([key, letter]) => letter + key).join(".");
}

/** The rows to show. This opens what heapwire.proto's Unfolding does, less what the user has closed. */
export function rowsOf(roots: Node[], open: string, reverse: boolean): Row[] {
  const wishes = parse(open);
  const rows: Row[] = [];
  const pending = roots
    .map((node) => ({ node, root: node, depth: 0, isOnly: roots.length === 1, inAll: false, onPath: false }))
    .reverse();
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { node, root, depth } = next;
    const wish = wishes.get(node.key);
    const [inAll, onPath] = [next.inAll || wish === Wish.all, next.onPath || wish === Wish.heaviest];
    const isOpen = wish !== Wish.closed && (wish === Wish.open || next.isOnly || inAll || onPath);
    rows.push({ node, root, depth, isOpen });
    if (!isOpen) continue;
    const { children } = node;
    for (const child of reverse ? children : [...children].reverse()) {
      pending.push({
        node: child,
        root,
        depth: depth + 1,
        isOnly: children.length === 1,
        inAll,
        onPath: onPath && child === children[0],
      });
    }
  }
  return rows;
}

export const hasChildren = (node: Node): boolean => node.hasMore || node.children.length > 0;
