import { useContext, useState } from "preact/hooks";
import type { Session } from "#messages";
import { printable } from "./format";
import { ThemeContext } from "./theme";
import { linkTo, type ViewProps } from "./view";
import { Choice } from "./widgets/controls";

interface Props extends ViewProps {
  sessions: Session[];
  file?: string;
  onPick: () => void; // The user is about to choose a session.
  toggleTheme: () => void;
}

function CopyLink({ link }: { link: string }) {
  const [copied, setCopied] = useState("");
  const copy = async () => {
    await navigator.clipboard.writeText(new URL(link, location.href).href);
    setCopied(link);
  };
  return (
    <button class="copy" title="The link holds the whole view" onClick={() => void copy()}>
      {copied === link ? "Copied" : "Copy link"}
    </button>
  );
}

export function Header({ view, change, sessions, file, onPick, toggleTheme }: Props) {
  const theme = useContext(ThemeContext);
  const choices = sessions
    .filter((session) => !session.problem)
    .map((session): [string, string] => [String(session.id), `${session.id} · ${printable(session.name)}`])
    .reverse();
  if (file) choices.unshift([file, printable(file.replace(/^.*\//s, ""))]);
  const compareWith = (before: string) => {
    change({ before, tab: before ? "compare" : "tree", beforeFrom: "", beforeTo: "", open: "", node: "" });
  };
  return (
    <header class="bar top">
      <a class="brand" href={linkTo({})}>
        <img src="icon.svg" alt="" />
        heapwire
      </a>
      {view.session && (
        <nav class="group" onFocusIn={onPick}>
          <a href={linkTo({})}>Sessions</a>
          <span class="faint">/</span>
          <Choice
            name="Session"
            value={view.session}
            choices={choices}
            onChange={(session) => (location.hash = linkTo({ session }))}
          />
          <Choice
            label="Compare with"
            value={view.before}
            choices={[["", "nothing"], ...choices]}
            onChange={compareWith}
          />
        </nav>
      )}
      <span class="spring" />
      {view.session && <CopyLink link={linkTo(view)} />}
      <button onClick={toggleTheme}>{theme === "dark" ? "Light theme" : "Dark theme"}</button>
    </header>
  );
}
