// The tab with the stack tree of the selected range.
import { useCallback } from "preact/hooks";
import { TreeQuery_Sort, type Totals } from "#messages";
import { useLoaded } from "../data/use_answer";
import { counted, exactSize, share } from "../format";
import { Filters, NothingSelected } from "../session/filters";
import type { SubjectProps } from "../session/subject";
import { splitList } from "../view";
import { FigureCell } from "../widgets/grid";
import { Answer } from "../widgets/states";
import { ShapeSwitches, TreeButtons } from "./controls";
import { askTree, FIGURES, treeQuestion, weightOf, type Figure, type Node } from "./model";
import { unfoldingOf } from "./opening";
import { PLACE_CHOICES, TreeGrid, useTree, type TreeColumn } from "./tree_grid";

export const FIGURE_WIDTH = "132px";

/** With `whole`, a bar shows the figure's share of it. */
export function TotalCell({ figure, totals, whole }: { figure: Figure; totals: Totals; whole?: Totals }) {
  const value = figure.of(totals);
  return (
    <FigureCell
      text={figure.text(value)}
      exact={figure.exact(value)}
      share={whole && share(value, figure.of(whole))}
      tone={value ? "" : "faint"}
    />
  );
}

export function ExactTotals({ totals }: { totals: Totals }) {
  return (
    <>
      <span>
        <span class="faint">Unfreed</span> {exactSize(totals.unfreedBytes)} in{" "}
        {counted(totals.unfreedCount, "allocation")}
      </span>
      <span>
        <span class="faint">Allocated</span> {exactSize(totals.allocatedBytes)} in{" "}
        {counted(totals.allocationCount, "allocation")}
      </span>
    </>
  );
}

export function StackTree(props: SubjectProps) {
  const { view, subject } = props;
  const weight = weightOf(view);
  const sort = view.sort === "name" ? TreeQuery_Sort.NAME : weight.sort;
  const loaded = useLoaded(treeQuestion(subject, view, sort, unfoldingOf(view.open)), askTree, subject.session.live);
  const tree = useTree(
    props,
    loaded,
    useCallback((node: Node) => weight.of(node.totals), [weight]),
  );
  const figures = FIGURES.filter(({ id }) => splitList(view.columns).includes(id)).map(
    (figure): TreeColumn => ({
      id: figure.id,
      title: figure.title,
      width: FIGURE_WIDTH,
      numeric: true,
      sortable: true,
      cell: ({ node, root }) => (
        <TotalCell
          figure={figure}
          totals={node.totals}
          whole={figure === weight && node !== root ? root.totals : undefined}
        />
      ),
    }),
  );
  return (
    <>
      <Filters {...props}>
        <ShapeSwitches {...props} />
        <TreeButtons {...props} tree={tree} columns={[...FIGURES, ...PLACE_CHOICES]} />
      </Filters>
      <Answer loaded={loaded}>
        {(answer) =>
          answer.roots.length ? (
            <TreeGrid
              {...props}
              label="Stack tree"
              tree={tree}
              figures={figures}
              sortsByName
              describe={(node) => <ExactTotals totals={node.totals} />}
            />
          ) : (
            <NothingSelected {...props} answer={answer} />
          )
        }
      </Answer>
    </>
  );
}
