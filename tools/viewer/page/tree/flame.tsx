// The tab with the stack tree as a flame graph, hanging from its roots. Allocators overlap, so each has its own.
import { useMemo, useState } from "preact/hooks";
import { useLoaded } from "../data/use_answer";
import { estimate, printable, share } from "../format";
import { Filters, NothingSelected } from "../session/filters";
import { colourOf, type SubjectProps } from "../session/subject";
import { splitList } from "../view";
import { Choice } from "../widgets/controls";
import { shortName } from "../widgets/function_name";
import { Answer, Empty } from "../widgets/states";
import { ShapeSwitches } from "./controls";
import { askTree, FIGURES, keyNumber, pathTo, treeQuestion, weightOf, type Figure, type Node } from "./model";
import { ExactTotals } from "./stack_tree";
import { NodeFacts } from "./tree_grid";

const RESOLUTION = 400; // A box narrower than this part of the graph is neither drawn nor opened.
const LABELLED_SHARE = 1 / 36;
const ROOMY_SHARE = 1 / 6;
const ROW_PX = 19;
const SHADES = 4;

interface Box {
  node: Node;
  depth: number;
  left: number;
  width: number;
  isAbove: boolean; // It is a caller of the node in focus.
}

function boxesOf(top: Node, weight: Figure): Box[] {
  const boxes = pathTo(top).map((node, depth) => ({ node, depth, left: 0, width: 1, isAbove: node !== top }));
  for (let i = boxes.length - 1, box = boxes[i]; box; box = boxes[++i]) {
    let { left } = box;
    for (const node of box.node.children) {
      const width = share(weight.of(node.totals), weight.of(top.totals));
      if (width * RESOLUTION >= 1) boxes.push({ node, depth: box.depth + 1, left, width, isAbove: false });
      left += width;
    }
  }
  return boxes;
}

/** A function has the same shade wherever it stands. */
function shadeOf(name: string): number {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++) hash = (hash * 31 + name.charCodeAt(i)) % 65521;
  return hash % SHADES;
}

/** In a narrow box, "module+0xoffset" would show only what all its neighbours have too. */
function labelOf({ name, frame }: Node, width: number): string {
  const isCrowded = frame && width < ROOMY_SHARE && name.startsWith(`${frame.module}+0x`);
  return isCrowded ? name.slice(frame.module.length) : shortName(name);
}

interface BoxProps {
  box: Box;
  weight: Figure;
  point: (node: Node) => void;
  zoomTo: (node: Node) => void;
}

/** Most boxes are too narrow for a label. They are not buttons, which take the browser several times as long to style. */
function FlameBox({ box: { node, depth, left, width, isAbove }, weight, point, zoomTo }: BoxProps) {
  const onPointed = () => {
    point(node);
  };
  const common = {
    class: !node.parent ? "root" : isAbove ? "above" : `shade-${shadeOf(node.name)}`,
    style: { top: depth * ROW_PX, left: `${100 * left}%`, width: `${100 * width}%` },
    title: printable(node.name),
    onPointerEnter: onPointed,
    onClick() {
      zoomTo(node);
    },
  };
  if (width < LABELLED_SHARE) return <div {...common} />;
  return (
    <button {...common} onFocus={onPointed}>
      <span>
        {labelOf(node, width)}{" "}
        <small>{estimate(weight.text(weight.of(node.totals)), weight.errorOf(node.totals))}</small>
      </span>
    </button>
  );
}

/** The deepest node of the path that is in the tree. */
function follow(roots: Node[], keys: string[]): Node | undefined {
  let found: Node | undefined;
  for (const key of keys) found = (found?.children ?? roots).find((node) => node.key === key) ?? found;
  return found;
}

function Flames({ view, change, subject, roots }: SubjectProps & { roots: Node[] }) {
  const [pointed, setPointed] = useState<Node>();
  const weight = weightOf(view);
  const focus = follow(roots, splitList(view.focus, "."));
  const graphs = useMemo(() => {
    const zoomTo = (node: Node) => {
      change({
        focus:
          node === focus
            ? ""
            : pathTo(node)
                .map(({ key }) => key)
                .join("."),
      });
    };
    const committed = roots.find(({ allocator }) => allocator === "virtual")?.totals;
    const repeatsVirtual = ({ allocator, totals }: Node) =>
      allocator === "reserved" && committed && FIGURES.every(({ of }) => of(totals) === of(committed));
    return (focus ? [focus] : roots.filter((root) => !repeatsVirtual(root)))
      .filter((top) => weight.of(top.totals))
      .map((top) => {
        const boxes = boxesOf(top, weight);
        const style = {
          height: ((boxes.at(-1)?.depth ?? 0) + 1) * ROW_PX,
          "--colour": `var(${colourOf(top.allocator)})`,
        };
        return (
          <div key={top.key} class="flame" style={style}>
            {boxes.map((box) => (
              <FlameBox key={box.node.key} box={box} weight={weight} point={setPointed} zoomTo={zoomTo} />
            ))}
          </div>
        );
      });
  }, [roots, focus, weight, change]);

  if (!graphs.length) {
    return (
      <Empty title={`The ${subject.session.sampleBytes ? "recorded " : ""}${weight.title.toLowerCase()} here is 0`}>
        <button
          onClick={() => {
            change({ sort: "allocation_count" });
          }}
        >
          Show the allocation count
        </button>
      </Empty>
    );
  }
  // What was pointed at may belong to the answer before.
  const described =
    (pointed &&
      follow(
        roots,
        pathTo(pointed).map(({ key }) => key),
      )) ??
    focus;
  return (
    <>
      <div class="flames">{graphs}</div>
      {described ? (
        <NodeFacts node={described}>
          <ExactTotals totals={described.totals} />
        </NodeFacts>
      ) : (
        <footer class="facts faint">Point at a function for its figures, and click it to zoom in.</footer>
      )}
    </>
  );
}

export function FlameGraph(props: SubjectProps) {
  const { view, change, subject } = props;
  const weight = weightOf(view);
  const path = splitList(view.focus, ".").map(keyNumber);
  // Each node on the path is a subtree too, for the range in which the path ends there.
  const unfolding = { subtrees: [0n, ...path], resolution: RESOLUTION };
  const loaded = useLoaded(treeQuestion(subject, view, weight.sort, unfolding), askTree, subject.session.live);
  return (
    <>
      <Filters {...props}>
        <ShapeSwitches {...props} />
        <span class="spring" />
        <Choice
          label="Width"
          value={weight.id}
          choices={FIGURES.map(({ id, title }) => [id, title])}
          onChange={(sort) => {
            change({ sort });
          }}
        />
        <button
          disabled={!view.focus}
          onClick={() => {
            change({ focus: "" });
          }}
        >
          Reset zoom
        </button>
      </Filters>
      <Answer loaded={loaded}>
        {(answer) =>
          answer.roots.length ? (
            <Flames {...props} roots={answer.roots} />
          ) : (
            <NothingSelected {...props} answer={answer} />
          )
        }
      </Answer>
    </>
  );
}
