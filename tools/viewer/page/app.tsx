import { useEffect, useState } from "preact/hooks";
import { askFirstSession } from "./data/api";
import { useAnswer, useLoaded } from "./data/use_answer";
import { Header } from "./header";
import { SessionPage } from "./session/page";
import { SessionsPage } from "./sessions/page";
import { ThemeContext, useTheme } from "./theme";
import { useView } from "./view";
import { Pending } from "./widgets/states";

export function App() {
  const { view, change } = useView();
  const [theme, toggleTheme] = useTheme();
  const [isOpening, setOpening] = useState(!location.hash);
  const first = useLoaded(null, (_, watcher) => askFirstSession(watcher));
  const list = useAnswer({ query: { case: "sessions", value: {} } }, !view.session);
  const sessions = list.value?.sessions ?? [];

  useEffect(() => {
    if (!isOpening || first.value === undefined) return;
    change({ session: first.value });
    setOpening(false);
  }, [isOpening, first.value, change]);

  const file = first.value?.startsWith("/") ? first.value : undefined;
  return (
    <ThemeContext.Provider value={theme}>
      <Header
        view={view}
        change={change}
        sessions={sessions}
        file={file}
        onPick={list.reload}
        toggleTheme={toggleTheme}
      />
      {isOpening ? (
        <Pending loaded={first} />
      ) : view.session ? (
        <SessionPage key={view.session} view={view} change={change} />
      ) : (
        <SessionsPage list={list} />
      )}
    </ThemeContext.Provider>
  );
}
