// The tab with what changed from another session to this one, as a tree coloured by growth.
import { useCallback, useState } from "preact/hooks";
import { askComparison, type ComparisonQuestion, type Watcher } from "../data/api";
import { selectionOf } from "../data/selection";
import { useLoaded } from "../data/use_answer";
import { share, signed, withError } from "../format";
import { viewBefore, type Before } from "../session/before";
import { Filters, useEmptyTitle } from "../session/filters";
import type { SubjectProps } from "../session/subject";
import { splitList, type View } from "../view";
import { Menu, TimeField } from "../widgets/controls";
import { FigureCell } from "../widgets/grid";
import { Answer, Empty } from "../widgets/states";
import { InvertSwitch, TreeButtons } from "./controls";
import { FIGURES, figureText, NO_TOTALS, rootsOf, weightOf, type Figure, type Node, type TreeAnswer } from "./model";
import { unfoldingOf } from "./opening";
import { TotalCell } from "./stack_tree";
import { PLACE_CHOICES, TreeGrid, useTree, type TreeColumn } from "./tree_grid";

async function askChanges(question: ComparisonQuestion, watcher: Watcher): Promise<TreeAnswer> {
  const { after, before, doubts, warnings } = await askComparison(question, watcher);
  return { roots: after ? rootsOf(after, before, doubts) : [], status: { warnings } };
}

function questionOf(view: View, before: Before, generation: number): ComparisonQuestion {
  const query = {
    case: "tree",
    value: { invert: view.invert, unfreedOnly: view.unfreed, sort: weightOf(view).sort },
  } as const;
  const earlier = viewBefore(view, before);
  // As in the CLI, a range of its own replaces the other as a whole.
  const ownRange = view.beforeFrom || view.beforeTo ? { from: earlier.beforeFrom, to: earlier.beforeTo } : {};
  return {
    before: { session: before.word, selection: selectionOf({ ...earlier, ...ownRange }), query },
    after: { session: view.session, selection: selectionOf(view), query },
    generation: BigInt(generation),
    unfolding: unfoldingOf(view.open),
  };
}

const changeOf = (figure: Figure, node: Node): bigint => figure.of(node.totals) - figure.of(node.before ?? NO_TOTALS);
const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);

function columnsOf(view: View, isSampled: boolean): TreeColumn[] {
  const weight = weightOf(view);
  const changeColumn = (figure: Figure): TreeColumn => ({
    id: figure.id,
    title: `Δ ${figure.title}`,
    width: isSampled ? "184px" : "144px",
    numeric: true,
    sortable: true,
    cell({ node, root }) {
      const change = changeOf(figure, node);
      const error = figure.errorOf(node.doubts ?? NO_TOTALS);
      const estimated = withError(signed(change, figure.text), error, figure.text);
      if (figure.of(node.doubts ?? NO_TOTALS)) return <FigureCell text="noise" exact={estimated} tone="faint" />;
      // Growth and shrinking can cancel in a root, so the bars are to the scale of its largest child too.
      const scale = [root, ...root.children.slice(0, 1)].reduce(
        (most, each) => most + magnitude(changeOf(figure, each)) / 2n,
        0n,
      );
      const tone = change > 0n ? "grew" : change < 0n ? "shrank" : "faint";
      const part = figure === weight ? share(magnitude(change), scale) : 0;
      return (
        <FigureCell
          text={estimated}
          exact={error ? estimated : signed(change, figure.exact)}
          share={part}
          tone={tone}
        />
      );
    },
  });
  const sideColumn = (title: string, of: (node: Node) => Node["before"]): TreeColumn => ({
    id: title,
    title,
    width: isSampled ? "172px" : "92px",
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
  const { view, change, subject, before } = props;
  const [generation] = useState(Date.now);
  const weight = weightOf(view);
  const loaded = useLoaded(
    before && questionOf(view, before, generation),
    askChanges,
    subject.session.live || before?.session.live,
  );
  const isSampled = !!subject.session.sampleBytes || !!before?.session.sampleBytes;
  const emptyTitle = useEmptyTitle("No stack differs", loaded.value ?? {});
  const weigh = useCallback((node: Node) => magnitude(changeOf(weight, node)), [weight]);
  const tree = useTree(props, loaded, weigh);
  const hasOwnRange = !!(view.beforeFrom || view.beforeTo);
  const describe = (node: Node) => (
    <span>
      <span class="faint">{weight.title}</span> {figureText(weight, node.before ?? NO_TOTALS)} →{" "}
      {figureText(weight, node.totals)}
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
        <TreeButtons {...props} tree={tree} columns={[...FIGURES, ...PLACE_CHOICES]} />
      </Filters>
      <Answer loaded={loaded}>
        {({ roots }) =>
          roots.length ? (
            <TreeGrid
              {...props}
              label="Comparison"
              tree={tree}
              figures={columnsOf(view, isSampled)}
              sortsByName={false}
              describe={describe}
            />
          ) : (
            <Empty title={emptyTitle} />
          )
        }
      </Answer>
    </>
  );
}
