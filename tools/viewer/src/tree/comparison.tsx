// The tab with what changed from another session to this one, as a tree coloured by growth.
import { create, fromBinary, toBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { useCallback, useState } from "preact/hooks";
import { ComparisonAnswerSchema, ComparisonQuestionSchema } from "#comparison";
import { lost, post, type Watcher } from "../data/api";
import { selectionOf } from "../data/selection";
import { useLoaded } from "../data/use_answer";
import { share, signed } from "../format";
import { Filters } from "../session/filters";
import type { SubjectProps } from "../session/subject";
import { Notes } from "../session/summary";
import { splitList, type View } from "../view";
import { Menu, TimeField } from "../widgets/controls";
import { FigureCell } from "../widgets/grid";
import { Answer, Empty } from "../widgets/states";
import { InvertSwitch, TreeButtons } from "./controls";
import { FIGURES, NO_TOTALS, rootsOf, weightOf, type Figure, type Node } from "./model";
import { unfoldingOf } from "./opening";
import { TotalCell } from "./stack_tree";
import { PLACE_CHOICES, TreeGrid, useTree, type TreeColumn } from "./tree_grid";

type Question = MessageInitShape<typeof ComparisonQuestionSchema>;

async function askComparison(question: Question, watcher: Watcher): Promise<{ roots: Node[]; warnings: string[] }> {
  const body = toBinary(ComparisonQuestionSchema, create(ComparisonQuestionSchema, question));
  for await (const message of await post("api/compare", body, watcher.signal)) {
    const { after, before, warnings } = fromBinary(ComparisonAnswerSchema, message);
    if (after?.error) throw new Error(after.error.message);
    if (after) return { roots: rootsOf(after, before), warnings };
  }
  return lost();
}

function questionOf(view: View, generation: number): Question {
  const query = {
    case: "tree",
    value: { invert: view.invert, unfreedOnly: view.unfreed, sort: weightOf(view).sort },
  } as const;
  const selection = selectionOf(view);
  // As in the CLI, a range of its own replaces the other as a whole.
  const ownRange = view.beforeFrom || view.beforeTo ? { fromTime: view.beforeFrom, toTime: view.beforeTo } : {};
  return {
    before: { session: view.before, selection: { ...selection, ...ownRange }, query },
    after: { session: view.session, selection, query },
    generation: BigInt(generation),
    unfolding: unfoldingOf(view.open),
  };
}

const changeOf = (figure: Figure, node: Node): bigint => figure.of(node.totals) - figure.of(node.before ?? NO_TOTALS);
const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);

function columnsOf(view: View): TreeColumn[] {
  const weight = weightOf(view);
  const changeColumn = (figure: Figure): TreeColumn => ({
    id: figure.id,
    title: `Δ ${figure.title}`,
    width: "144px",
    numeric: true,
    sortable: true,
    cell({ node, root }) {
      const change = changeOf(figure, node);
      // Growth and shrinking can cancel in a root, so the bars are to the scale of its largest child too.
      const scale = [root, ...root.children.slice(0, 1)].reduce(
        (most, each) => most + magnitude(changeOf(figure, each)) / 2n,
        0n,
      );
      const tone = change > 0n ? "grew" : change < 0n ? "shrank" : "faint";
      const part = figure === weight ? share(magnitude(change), scale) : 0;
      return (
        <FigureCell text={signed(change, figure.text)} exact={signed(change, figure.exact)} share={part} tone={tone} />
      );
    },
  });
  const sideColumn = (title: string, of: (node: Node) => Node["before"]): TreeColumn => ({
    id: title,
    title,
    width: "92px",
    numeric: true,
    cell: ({ node }) => <TotalCell figure={weight} totals={of(node) ?? NO_TOTALS} />,
  });
  const others = FIGURES.filter((figure) => figure !== weight && splitList(view.columns).includes(figure.id));
  return [
    changeColumn(weight),
    sideColumn("Before", (node) => node.before),
    sideColumn("After", (node) => node.totals),
    ...others.map(changeColumn),
  ];
}

export function Comparison(props: SubjectProps) {
  const { view, change } = props;
  const [generation, setGeneration] = useState(Date.now);
  const weight = weightOf(view);
  const loaded = useLoaded(questionOf(view, generation), askComparison);
  const weigh = useCallback((node: Node) => magnitude(changeOf(weight, node)), [weight]);
  const tree = useTree(props, { ...loaded, value: loaded.value?.roots }, weigh);
  const hasOwnRange = !!(view.beforeFrom || view.beforeTo);
  const describe = (node: Node) => (
    <span>
      <span class="faint">{weight.title}</span> {weight.exact(weight.of(node.before ?? NO_TOTALS))} →{" "}
      {weight.exact(weight.of(node.totals))}
    </span>
  );
  return (
    <>
      <Filters {...props}>
        <InvertSwitch {...props} />
        <Menu label={hasOwnRange ? "Before: own range" : "Before: same range"}>
          <TimeField
            label="Before, from"
            value={view.beforeFrom}
            placeholder={hasOwnRange ? "start" : "the same"}
            onChange={(beforeFrom) => {
              change({ beforeFrom });
            }}
          />
          <TimeField
            label="Before, to"
            value={view.beforeTo}
            placeholder={hasOwnRange ? "end" : "the same"}
            onChange={(beforeTo) => {
              change({ beforeTo });
            }}
          />
        </Menu>
        <button
          title="A comparison does not follow a live session by itself"
          onClick={() => {
            setGeneration(Date.now());
          }}
        >
          Refresh
        </button>
        <TreeButtons {...props} tree={tree} columns={[...FIGURES, ...PLACE_CHOICES]} />
      </Filters>
      <Notes notes={loaded.value?.warnings ?? []} />
      <Answer loaded={loaded}>
        {({ roots }) =>
          roots.length ? (
            <TreeGrid
              {...props}
              label="Comparison"
              tree={tree}
              figures={columnsOf(view)}
              sortsByName={false}
              describe={describe}
            />
          ) : (
            <Empty title="No stack differs" />
          )
        }
      </Answer>
    </>
  );
}
