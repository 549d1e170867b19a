// What a session is, and how far its numbers can be trusted.
import type { Session } from "#messages";
import { counted, duration, printable, sentence, size } from "../format";
import { Sentences } from "../widgets/warnings";
import { describeKinds } from "./subject";

interface StateProps {
  session: Session;
  isUnanswered: boolean; // The collector has stopped answering, so a session that was live may have ended.
}

export function State({ session: { live, complete, ending, exitStatus }, isUnanswered }: StateProps) {
  if (live)
    return isUnanswered ? <span class="badge incomplete">No answer</span> : <span class="badge live">Live</span>;
  return (
    <>
      {complete ? <span class="badge">Complete</span> : <span class="badge incomplete">Incomplete</span>}{" "}
      <span class={exitStatus?.how.value ? "ending failed" : "ending faint"} title={printable(ending)}>
        {printable(ending)}
      </span>
    </>
  );
}

export function Summary(props: StateProps) {
  const { session } = props;
  const facts = [duration(session.durationNs), counted(session.eventCount, "event")];
  if (session.frameCount) facts.push(counted(session.frameCount, "frame"));
  if (session.sampleBytes) facts.push(`sampled once in ${size(session.sampleBytes)}`);
  if (describeKinds(session)) facts.push(describeKinds(session));
  const command = `${[session.programPath, ...session.arguments].join(" ")} on ${session.host}`;
  return (
    <span class="group summary" title={printable(command)}>
      <State {...props} />
      <span class="faint shrinks">{facts.join(" · ")}</span>
    </span>
  );
}

export function Overdue() {
  return (
    <p class="banner failed" role="status">
      The collector has not answered for some seconds. This page shows its last answer.
    </p>
  );
}

function symbolAdvice({ id, program, programPath, modules, live }: Session): string[] {
  const own = modules.find(({ path }) => path === programPath);
  if (live || !own || own.problem || !["none", "exports"].includes(own.symbols)) return [];
  return [`no symbols were found for ${program}. If you have them, run: heapwire symbolize ${id} --symbols DIR`];
}

/** The warnings of a session that has caveats are always in sight. Otherwise they fold away behind the first. */
export function Banner({ session, subject, label }: { session: Session; subject: string; label?: string }) {
  const isIncomplete = !session.live && !session.complete;
  if (!isIncomplete && !session.caveats.length && !session.unfreedUncertain && !session.wrapperEvidence)
    return <Notes notes={[...session.warnings, ...symbolAdvice(session)]} label={label} />;
  const warnings = session.warnings.map((warning) => warning.replace(/^the session is incomplete: /, ""));
  const lost = session.lostEventCount ? ` It lost ${counted(session.lostEventCount, "event")}.` : "";
  return (
    <div class="banner warnings" role="alert">
      <strong>
        {subject} {isIncomplete ? "is incomplete" : "does not cover everything"}.{lost}
      </strong>
      <Sentences texts={[...warnings, ...symbolAdvice(session)]} />
    </div>
  );
}

function Notes({ notes: [first, ...others], label = "" }: { notes: string[]; label?: string }) {
  if (!first) return null;
  if (!others.length)
    return (
      <p class="banner notes">
        <strong>Note {label}</strong> {sentence(first)}
      </p>
    );
  return (
    <details class="banner notes">
      <summary>
        <strong>
          {counted(others.length + 1, "note")} {label}
        </strong>{" "}
        {sentence(first)}
      </summary>
      <Sentences texts={others} />
    </details>
  );
}
