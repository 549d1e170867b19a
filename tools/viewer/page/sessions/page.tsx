// The first page: the titles that are connected, and the sessions.
import { useEffect, useState } from "preact/hooks";
import type { Response, Session } from "#messages";
import { useAnswer, type Loaded } from "../data/use_answer";
import { count, date, duration, printable, sentence, size } from "../format";
import { Overdue, State } from "../session/summary";
import { linkTo } from "../view";
import { SearchField } from "../widgets/controls";
import { Answer, LastAnswer, Empty, Pending } from "../widgets/states";
import { ShownWarnings } from "../widgets/warnings";
import { Titles } from "./titles";

const SHOWN_AT_FIRST = 200;

function SessionRow({ session, isUnanswered }: { session: Session; isUnanswered: boolean }) {
  if (session.problem) {
    return (
      <tr>
        <td class="numeric faint">{String(session.id)}</td>
        <td colSpan={7} class="problem">
          {sentence(session.problem)}
        </td>
      </tr>
    );
  }
  return (
    <tr>
      <td class="numeric faint">{String(session.id)}</td>
      <td class="name">
        <a href={linkTo({ session: String(session.id) })}>{printable(session.name)}</a>
        {session.labels.map((label) => (
          <span key={label} class="badge">
            {printable(label)}
          </span>
        ))}
      </td>
      <td>
        <State session={session} isUnanswered={isUnanswered} />
      </td>
      <td>
        {printable(session.program)} <span class="faint">on {printable(session.host)}</span>
      </td>
      <td>{date(session.startedUnixNs)}</td>
      <td class="numeric">{duration(session.durationNs)}</td>
      <td class="numeric">{count(session.eventCount)}</td>
      <td class="numeric">{size(session.fileBytes)}</td>
    </tr>
  );
}

function Sessions({ sessions, filter, isUnanswered }: { sessions: Session[]; filter: string; isUnanswered: boolean }) {
  const [limit, setLimit] = useState(SHOWN_AT_FIRST);
  const matching = sessions
    .filter((s) => [s.name, s.program, s.host, ...s.labels].join("\n").toLowerCase().includes(filter.toLowerCase()))
    .reverse();
  if (!sessions.length) {
    return (
      <Empty title="No sessions yet">
        <p>
          Record one with <code>heapwire run -- ./game</code>. It shows here as soon as it starts.
        </p>
      </Empty>
    );
  }
  if (!matching.length) return <Empty title="No session matches the filter" />;
  return (
    <>
      <table aria-label="Sessions">
        <thead>
          <tr>
            <th class="numeric">ID</th>
            {["Name", "State", "Program", "Started"].map((title) => (
              <th key={title}>{title}</th>
            ))}
            {["Length", "Events", "File"].map((title) => (
              <th key={title} class="numeric">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {matching.slice(0, limit).map((session) => (
            <SessionRow key={session.id} session={session} isUnanswered={isUnanswered} />
          ))}
        </tbody>
      </table>
      {matching.length > limit && (
        <button
          onClick={() => {
            setLimit(2 * limit);
          }}
        >
          Show older sessions
        </button>
      )}
    </>
  );
}

export function SessionsPage({ list }: { list: Loaded<Response> }) {
  const titles = useAnswer({ query: { case: "titles", value: {} } }, true);
  const [filter, setFilter] = useState("");
  useEffect(() => {
    document.title = "heapwire";
  }, []);
  if (!list.value) return <Pending loaded={list} />;
  return (
    <main class="sessions">
      {list.isOverdue && <Overdue />}
      <LastAnswer loaded={list} />
      <section>
        <h2>Connected titles</h2>
        {/* The banner at the top stands for the whole page, even if this question failed in other words. */}
        <ShownWarnings.Provider value={list.error && titles.error ? [titles.error] : []}>
          <Answer loaded={titles}>{(answer) => <Titles titles={answer.titles} onChange={titles.reload} />}</Answer>
        </ShownWarnings.Provider>
      </section>
      <section>
        <h2>
          Sessions
          <SearchField value={filter} placeholder="Filter by name, program, host or label" onChange={setFilter} />
        </h2>
        <div class="answer">
          <Sessions sessions={list.value.sessions} filter={filter} isUnanswered={!!list.error || !!list.isOverdue} />
        </div>
      </section>
    </main>
  );
}
