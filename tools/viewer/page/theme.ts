// Light or dark. It follows the system until the user chooses, and is a matter of taste, so it stays out of the URL.
import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";

export type Theme = "light" | "dark";
export const ThemeContext = createContext<Theme>("light");

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (systemIsDark.matches ? "dark" : "light");

// A browser that is set to keep no site data throws on any use of localStorage.
function stored(access: (storage: Storage) => unknown): unknown {
  try {
    return access(localStorage);
  } catch {
    return null;
  }
}

function apply(choice = stored((storage) => storage.getItem("theme"))): Theme {
  const theme = choice === "light" || choice === "dark" ? choice : systemTheme();
  document.documentElement.dataset.theme = theme;
  return theme;
}

export function useTheme(): [Theme, () => void] {
  const [theme, setTheme] = useState(apply);
  useEffect(() => {
    systemIsDark.onchange = () => {
      setTheme(apply());
    };
  }, []);
  const toggle = () => {
    const next = theme === "dark" ? "light" : "dark";
    stored((storage) => {
      storage.setItem("theme", next === systemTheme() ? "system" : next);
    });
    setTheme(apply(next));
  };
  return [theme, toggle];
}

/** The value of a colour of style/theme.css, for a canvas. */
export const resolveColour = (name: string): string =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();
