// One allocation: its facts, its story from the call that made it to each free, and the stack of one of those.
import { useState } from "preact/hooks";
import { Free_Kind, type Allocation, type Free, type Response } from "#messages";
import { useAnswer } from "../data/use_answer";
import { allocatorLabel, counted, exactTime, fullSize, hex, printable, size, time } from "../format";
import type { SubjectProps } from "../session/subject";
import { linkTo } from "../view";
import { Stack } from "../widgets/stack";
import { Answer } from "../widgets/states";
import { hasUserData, standsFor, threadLabel } from "./columns";

const FREES_AT_FIRST = 100;

type Fact = [name: string, value: string | false];

export function Facts({ facts }: { facts: Fact[] }) {
  return (
    <dl>
      {facts.map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function verbOf(free: Free): string {
  if (free.kind === Free_Kind.SUPERSEDED) return "Allocated over";
  const releases = free.allocator === "reserved" || free.call === "munmap" || free.flags.includes("MEM_RELEASE");
  const verb = releases ? "Released" : free.flags.includes("MEM_DECOMMIT") ? "Decommitted" : "Freed";
  return free.kind === Free_Kind.LATE ? `${verb} late` : verb;
}

function factsOf(event: Allocation | Free, allocation: Allocation): Fact[] {
  return [
    ["Size", fullSize(event.size)],
    ["Stands for", standsFor(allocation)],
    ["Address", hex(event.address)],
    ["User data", hasUserData(allocation.allocator) && hex(event.userData)],
    ["Call", `${event.call} ${event.flags.join(" | ")}`.trim()],
    ["Thread", threadLabel(event)],
    ["Tag", printable(event.tag)],
  ];
}

function Story({ view, subject, answer }: SubjectProps & { answer: Response }) {
  const [limit, setLimit] = useState(FREES_AT_FIRST);
  const { frees, frames } = answer;
  const allocation = answer.allocations[0];
  if (!allocation) return null;
  const free = frees[Number(view.free) - 1];
  const soFar = view.at || subject.session.live ? "not yet freed" : "never freed";
  const fate = answer.status?.unfreedUncertain ? "not seen to be freed" : soFar;
  const step = (event: Allocation | Free, verb: string, number: string) => (
    <li key={number}>
      <a
        href={linkTo({ ...view, free: number })}
        aria-current={event === (free ?? allocation)}
        title={exactTime(event.timeNs)}
      >
        <span>
          {verb} {size(event.size)}
        </span>{" "}
        <span class="faint">{time(event.timeNs)}</span>
      </a>
    </li>
  );
  return (
    <div class="story">
      <ol class="steps" aria-label="Allocation and frees">
        {step(allocation, "Allocated", "")}
        {frees.slice(0, limit).map((each, index) => step(each, verbOf(each), String(index + 1)))}
        {frees.length > limit && (
          <li>
            <button
              onClick={() => {
                setLimit(4 * limit);
              }}
            >
              {counted(frees.length - limit, "more free")}
            </button>
          </li>
        )}
        {allocation.unfreedBytes > 0n && (
          <li class="unfreed">
            {fullSize(allocation.unfreedBytes)} {fate}
          </li>
        )}
      </ol>
      <Facts facts={factsOf(free ?? allocation, allocation)} />
      {free && !subject.session.freeStacks ? (
        <p class="faint">This session was recorded without stacks on frees.</p>
      ) : (
        <Stack
          label={free ? "Stack of the free" : "Stack of the allocation"}
          stack={(free ?? allocation).stack}
          frames={frames}
        />
      )}
    </div>
  );
}

export function AllocationDetails(props: SubjectProps) {
  const { view, change, subject } = props;
  const query = /^\d{1,19}$/.test(view.id)
    ? ({ case: "show", value: { allocationId: BigInt(view.id) } } as const)
    : undefined;
  const selection = { atTime: view.at };
  const loaded = useAnswer(query && { session: subject.word, selection, query }, subject.session.live);
  const shown = loaded.value?.allocations[0];
  return (
    <aside class="details" aria-label="Details">
      <h3>
        Allocation {view.id}{" "}
        <span class="faint shrinks">{shown && allocatorLabel(shown.allocator, shown.allocatorName)}</span>
        <span class="spring" />
        <button
          class="quiet"
          aria-label="Close the details"
          onClick={() => {
            change({ id: "", row: "", free: "" });
          }}
        >
          ×
        </button>
      </h3>
      <Answer loaded={loaded}>{(answer) => <Story {...props} answer={answer} />}</Answer>
    </aside>
  );
}
