// Numbers and times as people read them. A missing number is a dash.

const LOCALE = "en";
const orDash = (format) => (number) => (number == null ? "–" : format(number));
const numbers = (options) => orDash(new Intl.NumberFormat(LOCALE, options).format);
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = Object.entries({ day: 86_400, hour: 3_600, minute: 60, second: 1 });

export const count = numbers({ maximumFractionDigits: 0 });
export const rounded = numbers({
  maximumSignificantDigits: 2,
  maximumFractionDigits: 1,
  roundingPriority: "morePrecision",
});
export const score = numbers({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const percent = numbers({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
export const signed = numbers({ signDisplay: "always", minimumFractionDigits: 1, maximumFractionDigits: 1 });
export const milliseconds = orDash((seconds) => `${rounded(1000 * seconds)} ms`);
export const moment = orDash((seconds) => dates.format(1000 * seconds));

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [unit, length] = UNITS.find(([, each]) => seconds >= each) ?? UNITS.at(-1);
  return plural(Math.round(seconds / length), unit);
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
