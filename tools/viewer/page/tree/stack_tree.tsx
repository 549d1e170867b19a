// The tab with the stack tree of the selected range.
import { useCallback } from "preact/hooks";
import { TreeQuery_Sort, type Session, type Totals } from "#messages";
import { useLoaded } from "../data/use_answer";
import { counted, estimate, exactSize, share, size, withError } from "../format";
import { Filters, NothingSelected } from "../session/filters";
import type { SubjectProps } from "../session/subject";
import { splitList } from "../view";
import { FigureCell } from "../widgets/grid";
import { Answer } from "../widgets/states";
import { ShapeSwitches, TreeButtons } from "./controls";
import { askTree, FIGURES, figureText, treeQuestion, weightOf, type Figure, type Node } from "./model";
import { unfoldingOf } from "./opening";
import { PLACE_CHOICES, TreeGrid, useTree, type TreeColumn } from "./tree_grid";

export const figureWidth = (session: Session): string => (session.sampleBytes ? "172px" : "132px");

/** With `whole`, a bar shows the figure's share of it. */
export function TotalCell({ figure, totals, whole }: { figure: Figure; totals: Totals; whole?: Totals }) {
  const [value, error] = [figure.of(totals), figure.errorOf(totals)];
  return (
    <FigureCell
      text={figure.text === size ? withError(size(value), error, size) : estimate(figure.text(value), error)}
      exact={figureText(figure, totals)}
      share={whole && share(value, figure.of(whole))}
      tone={value ? "" : "faint"}
    />
  );
}

const sizeText = (bytes: bigint, error: bigint): string =>
  error ? withError(size(bytes), error, size) : exactSize(bytes);

export function ExactTotals({ totals }: { totals: Totals }) {
  return (
    <>
      <span>
        <span class="faint">Unfreed</span> {sizeText(totals.unfreedBytes, totals.unfreedBytesError)} in{" "}
        {estimate(counted(totals.unfreedCount, "allocation"), totals.unfreedCountError)}
      </span>
      <span>
        <span class="faint">Allocated</span> {sizeText(totals.allocatedBytes, totals.allocatedBytesError)} in{" "}
        {estimate(counted(totals.allocationCount, "allocation"), totals.allocationCountError)}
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
      width: figureWidth(subject.session),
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
