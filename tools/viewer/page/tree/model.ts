// A stack tree, or as much of it as has been fetched.
import { create } from "@bufbuild/protobuf";
import { TotalsSchema, TreeNode_Kind, TreeQuery_Sort, type Frame, type Response, type Totals } from "#messages";
import { ask, type Question, type Watcher } from "../data/api";
import { selectionOf } from "../data/selection";
import { allocatorLabel, count, exactSize, printable, size, withError } from "../format";
import type { Subject } from "../session/subject";
import type { View } from "../view";
import type { Qualified } from "../widgets/warnings";

export interface Node {
  key: string;
  name: string;
  frame?: Frame;
  tag?: string;
  allocator: string;
  totals: Totals;
  before?: Totals; // In a comparison.
  doubts?: Totals; // As in ComparisonAnswer.
  parent?: Node;
  children: Node[]; // In the order that was asked for.
  hasMore: boolean; // It has children that have not been fetched.
}

export interface Figure {
  id: string;
  title: string;
  sort: TreeQuery_Sort;
  of: (totals: Totals) => bigint;
  errorOf: (totals: Totals) => bigint;
  text: (value: bigint) => string;
  exact: (value: bigint) => string;
}

const BYTES = { text: size, exact: exactSize };
const NUMBER = { text: count, exact: count };
const UNFREED_SIZE: Figure = {
  id: "unfreed_bytes",
  title: "Unfreed Size",
  sort: TreeQuery_Sort.UNFREED_BYTES,
  of: (t) => t.unfreedBytes,
  errorOf: (t) => t.unfreedBytesError,
  ...BYTES,
};
export const FIGURES: Figure[] = [
  UNFREED_SIZE,
  {
    id: "unfreed_count",
    title: "Unfreed Count",
    sort: TreeQuery_Sort.UNFREED_COUNT,
    of: (t) => t.unfreedCount,
    errorOf: (t) => t.unfreedCountError,
    ...NUMBER,
  },
  {
    id: "allocated_bytes",
    title: "Allocated Size",
    sort: TreeQuery_Sort.ALLOCATED_BYTES,
    of: (t) => t.allocatedBytes,
    errorOf: (t) => t.allocatedBytesError,
    ...BYTES,
  },
  {
    id: "allocation_count",
    title: "Allocation Count",
    sort: TreeQuery_Sort.ALLOCATION_COUNT,
    of: (t) => t.allocationCount,
    errorOf: (t) => t.allocationCountError,
    ...NUMBER,
  },
];
export const NO_TOTALS = create(TotalsSchema);

/** In full: to the byte if it is exact, and otherwise with its error. */
export function figureText(figure: Figure, totals: Totals): string {
  const [value, error] = [figure.of(totals), figure.errorOf(totals)];
  return error ? withError(figure.text(value), error, figure.text) : figure.exact(value);
}

/** The figure that makes a node heavy. */
export const weightOf = (view: View): Figure => FIGURES.find((figure) => figure.id === view.sort) ?? UNFREED_SIZE;

export const keyText = (key: bigint): string => key.toString(36);
export const keyNumber = (text: string): bigint => (/^[0-9a-z]{1,10}$/.test(text) ? BigInt(parseInt(text, 36)) : 1n);

export interface Unfolding {
  children?: bigint[];
  firstPaths?: bigint[];
  subtrees?: bigint[];
  resolution?: number;
}

export function treeQuestion(subject: Subject, view: View, sort: TreeQuery_Sort, unfolding: Unfolding): Question {
  const { invert, lines, byTag, unfreed: unfreedOnly } = view;
  return {
    session: subject.word,
    selection: selectionOf(view),
    query: { case: "tree", value: { invert, lines, byTag, unfreedOnly, sort, unfolding } },
  };
}

export function rootsOf(answer: Response, before: Totals[] = [], doubts: Totals[] = []): Node[] {
  const nodes: Node[] = [];
  for (const sent of answer.nodes) {
    const parent = sent.kind === TreeNode_Kind.ALLOCATOR ? undefined : nodes[sent.parent];
    const frame = sent.kind === TreeNode_Kind.FRAME ? answer.frames[sent.frame] : undefined;
    const node: Node = {
      key: keyText(sent.key),
      name: frame?.name ?? (parent ? printable(sent.name) : allocatorLabel(sent.allocator, sent.name)),
      frame,
      tag: sent.kind === TreeNode_Kind.TAG ? sent.tag : undefined,
      allocator: parent?.allocator ?? sent.allocator,
      totals: sent.totals ?? NO_TOTALS,
      before: before[nodes.length],
      doubts: doubts[nodes.length],
      parent,
      children: [],
      hasMore: sent.truncated,
    };
    parent?.children.push(node);
    nodes.push(node);
  }
  return nodes.filter((node) => !node.parent);
}

export interface TreeAnswer extends Qualified {
  roots: Node[];
}

export async function askTree(question: Question, watcher: Watcher): Promise<TreeAnswer> {
  const answer = await ask(question, watcher);
  return { roots: rootsOf(answer), status: answer.status };
}

/** From its root down to the node. */
export function pathTo(node: Node): Node[] {
  const path: Node[] = [];
  for (let at: Node | undefined = node; at; at = at.parent) path.push(at);
  return path.reverse();
}
