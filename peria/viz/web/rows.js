// The table's data: its columns, and which rows the filters let through in what order. The rules are those of table.py.

// A width is the least in pixels, and how much of any spare room the column takes.
const OWN_COLUMNS = [
  { key: "outcome", title: "Verdict", width: [92, 0], isShown: true },
  { key: "other", title: "Other run", width: [92, 0], isShown: true },
  { key: "question", title: "Question", width: [150, 6], isShown: true },
  { key: "answer", title: "Answer", width: [70, 1], isShown: true },
  { key: "truth", title: "Truth", width: [70, 1], isShown: true },
  { key: "tool", title: "Tools", width: [132, 1], isShown: true },
  { key: "turns", title: "Turns", width: [62, 0], isShown: true },
  { key: "tokens", title: "Tokens", width: [72, 0], isShown: true },
  { key: "labels", title: "Labels", width: [76, 1], isShown: true },
  { key: "failure", title: "Failure", width: [150, 1] },
  { key: "benchmark", title: "Benchmark", width: [104, 1] },
  { key: "id", title: "Id", width: [170, 1] },
];

export class Rows {
  constructor(state) {
    this.state = state;
    this.searched = null; // The ids that hold the words of the search box.
    this.failures = new Map();
    this.columns = [];
  }

  load(table) {
    this.table = table;
    this.values = table.columns;
    this.places = new Map(this.values.id.map((id, place) => [id, place]));
    const facts = Object.keys(table.kinds).filter((key) => key.startsWith("fact:"));
    const factColumn = (key) => ({ key, title: key.slice("fact:".length), width: table.kinds[key] === "number" ? [84, 0] : [120, 1] });
    const before = new Map(this.columns.map((column) => [column.key, column]));
    const columns = [...OWN_COLUMNS.filter(({ key }) => key in table.kinds), ...facts.map(factColumn)];
    this.columns = columns.map((column) => ({ ...column, kind: table.kinds[column.key], isShown: (before.get(column.key) ?? column).isShown }));
  }

  column(key) {
    return this.columns.find((column) => column.key === key);
  }

  /** The values that a column holds, as text. */
  choices(key) {
    const found = [...new Set(this.values[key].flat())].filter((value) => value !== null && value !== "").map(String);
    return found.sort((a, b) => compared(sortKey(a), sortKey(b)));
  }

  /** A filter that cannot be read lets nothing through, and `complaints` says why. */
  arrange() {
    const { values, state } = this;
    values.failure = values.id.map((id) => this.failures.get(id) ?? "");
    this.complaints = new Map();
    this.shown = [...values.id.keys()].filter((place) => !this.searched || this.searched.has(values.id[place]));
    for (const { key, kind } of this.columns.filter((column) => state.filters[column.key])) {
      const wanted = state.filters[key];
      const passes = cellTest(kind, wanted);
      const differs = (place) => values.other?.[place] && values.other[place] !== values.outcome[place];
      if (!passes) this.complaints.set(key, `“${wanted}” is no filter for a number; write one such as 3, >2, <=100 or 2-5.`);
      this.shown = this.shown.filter(key === "outcome" && wanted === "differs" ? differs : (place) => passes?.(values[key][place]));
    }
    const column = this.column(state.sort.replace(/^-/, ""));
    if (column) this.sortBy(column, state.sort.startsWith("-") ? -1 : 1);
  }

  /** Empty cells come last, whichever way the column is sorted. */
  sortBy({ key, kind }, direction) {
    const keys = this.values[key].map((cell) => (kind === "number" ? cell : sortKey(String(cell)) || null));
    this.shown.sort((first, second) => {
      const [a, b] = [keys[first], keys[second]];
      return a === null || b === null ? (a === null) - (b === null) : direction * compared(a, b);
    });
  }
}

function sortKey(text) {
  return text.toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, "0"));
}

function compared(a, b) {
  return (a > b) - (a < b);
}

function cellTest(kind, wanted) {
  const lower = wanted.trim().toLowerCase();
  if (kind === "choice") return (cell) => [cell].flat().includes(wanted);
  if (kind === "text" && /^=./.test(lower)) return (cell) => cell.toLowerCase() === lower.slice(1);
  if (kind === "text" && /^!./.test(lower)) return (cell) => !cell.toLowerCase().includes(lower.slice(1));
  if (kind === "text") return (cell) => cell.toLowerCase().includes(lower);
  const [, sign, low, high] = wanted.replace(/[\s,]/g, "").match(/^(<=|>=|<|>|!|=)?(-?\d*\.?\d+)(?:-(\d*\.?\d+))?$/) ?? [];
  if (!low || (sign && high)) return null;
  const orders = { "<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1], "!": [-1, 1], "=": [0] }[sign ?? "="];
  return (cell) => cell !== null && (high ? cell >= Number(low) && cell <= Number(high) : orders.includes(compared(cell, Number(low))));
}
