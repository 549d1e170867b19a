// What a session is, and how far its numbers can be trusted.
import type { Session } from "#messages";
import { counted, duration, printable } from "../format";
import { sentence } from "../widgets/states";

export function StateBadge({ session }: { session: Session }) {
  if (session.live) return <span class="badge live">Live</span>;
  return session.complete ? <span class="badge">Complete</span> : <span class="badge incomplete">Incomplete</span>;
}

export function Summary({ session }: { session: Session }) {
  const facts = [duration(session.durationNs), counted(session.eventCount, "event")];
  if (session.frameCount) facts.push(counted(session.frameCount, "frame"));
  const command = `${[session.programPath, ...session.arguments].join(" ")} on ${session.host}`;
  return (
    <span class="group summary" title={printable(command)}>
      <StateBadge session={session} />
      <span class="faint">{facts.join(" · ")}</span>
    </span>
  );
}

const isIncomplete = (session: Session): boolean => (session.live ? session.gaps.length > 0 : !session.complete);

function symbolAdvice({ id, program, programPath, modules, live }: Session): string[] {
  const own = modules.find(({ path }) => path === programPath);
  if (live || !own || own.problem || !["none", "exports"].includes(own.symbols)) return [];
  return [`no symbols were found for ${program}. If you have them, run: heapwire symbolize ${id} --symbols DIR`];
}

/** An incomplete session's warnings are always in sight. Other warnings fold away behind the first. */
export function Banner({ session, subject }: { session: Session; subject: string }) {
  if (isIncomplete(session)) {
    const warnings = session.warnings.map((warning) => sentence(warning.replace(/^the session is incomplete: /, "")));
    const lost = session.lostEventCount ? ` It lost ${counted(session.lostEventCount, "event")}.` : "";
    return (
      <div class="banner incomplete" role="alert">
        <strong>
          {subject} is incomplete.{lost}
        </strong>
        <ul>
          {warnings.map((warning) => (
            <li key={warning}>{warning}</li>
          ))}
        </ul>
      </div>
    );
  }
  return <Notes notes={[...session.warnings, ...symbolAdvice(session)]} />;
}

export function Notes({ notes }: { notes: string[] }) {
  const [first, ...others] = notes.map(sentence);
  if (!first) return null;
  if (!others.length)
    return (
      <p class="banner notes">
        <strong>Note</strong> {first}
      </p>
    );
  return (
    <details class="banner notes">
      <summary>
        <strong>{counted(notes.length, "note")}</strong> {first}
      </summary>
      <ul>
        {others.map((note) => (
          <li key={note}>{note}</li>
        ))}
      </ul>
    </details>
  );
}
