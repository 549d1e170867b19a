// What the collector says of how far an answer can be trusted. The page shows it, and judges nothing by itself.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { sentence } from "../format";

/** An answer, or what was made from one. */
export interface Qualified {
  status?: { warnings: string[] };
}

/** The warnings that stand at the top of the page. Every answer repeats those of its session. */
export const ShownWarnings = createContext<string[]>([]);

/** Those that the top of the page lacks. */
export function useOwnWarnings(warnings: string[] = []): string[] {
  const shown = useContext(ShownWarnings);
  return [...new Set(warnings)].filter((warning) => !shown.includes(warning));
}

export function Sentences({ texts }: { texts: string[] }) {
  return (
    <ul>
      {texts.map((text) => (
        <li key={text}>{sentence(text)}</li>
      ))}
    </ul>
  );
}

export function Warnings({ warnings }: { warnings?: string[] }) {
  const own = useOwnWarnings(warnings);
  if (!own.length) return null;
  return (
    <div class="banner warnings" role="note" aria-label="Warnings">
      <Sentences texts={own} />
    </div>
  );
}
