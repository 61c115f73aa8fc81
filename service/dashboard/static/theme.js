// Light or dark: the system's choice, until the reader makes their own.

const NAME = "nextedge-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function offerThemes(button) {
  const isDark = () => (localStorage.getItem(NAME) ?? (system.matches ? "dark" : "light")) === "dark";
  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light" : "Dark";
    button.ariaLabel = `${button.textContent} theme`;
    dispatchEvent(new Event("themechange"));
  }
  button.onclick = () => {
    localStorage.setItem(NAME, isDark() ? "light" : "dark");
    apply();
  };
  system.onchange = apply;
  apply();
}

/** The present value of one of the colours in styles/theme.css. */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
