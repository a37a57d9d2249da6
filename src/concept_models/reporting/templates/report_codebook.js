// Sorting the codebook's clauses, and the file of those rows for `--examples`.
// The moves are the reader's work and no view, so they are kept in the browser, where Back does not undo them.

const { sorting } = settings;
const MOVES_KEY = `concept-models moves ${sorting.digest}`;
let moves = {}; // by a clause's place in `sorting.texts`, its topic's in `sorting.topics`; so no text is stored

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

function loadMoves() {
  withStorage((storage) => (moves = JSON.parse(storage.getItem(MOVES_KEY)) ?? {}));
  showMoves();
}

function saveMoves() {
  withStorage((storage) => storage.setItem(MOVES_KEY, JSON.stringify(moves)));
  showMoves();
}

function showMoves() {
  for (const fold of document.querySelectorAll("[data-topic]")) {
    for (const clause of fold.querySelectorAll(".clause")) {
      const topic = moves[clause.dataset.clause];
      clause.classList.toggle("moved-clause", topic !== undefined);
      const picker = clause.querySelector("select");
      if (picker) picker.value = topic ?? "";
    }
    const sorted = fold.querySelectorAll(".moved-clause").length;
    fold.querySelector(".sorted").textContent = sorted ? `, ${sorted} sorted` : "";
  }
  const total = Object.keys(moves).length;
  byId("sorting").hidden = !total;
  byId("sorted").textContent = `${count(total)} ${total === 1 ? "clause" : "clauses"} sorted.`;
}

function topicPicker(clause, own) {
  const others = sorting.names.map((name, topic) => new Option(name, topic)).filter((_, topic) => topic !== own);
  const picker = element("select", "", new Option("Move to…", ""), new Option("Keep it here", own), ...others);
  picker.setAttribute("aria-labelledby", `clause-${clause}`);
  picker.addEventListener("change", () => {
    if (picker.value) moves[clause] = Number(picker.value);
    else delete moves[clause];
    saveMoves();
  });
  return picker;
}

/** Only once a fold opens, since every clause lists every topic. */
function addPickers({ target: fold }) {
  if (fold.querySelector("select")) return;
  const own = Number(fold.dataset.topic);
  for (const clause of fold.querySelectorAll(".clause")) clause.append(topicPicker(clause.dataset.clause, own));
  showMoves();
}

/** As `write_csv` writes. The cells come ready, with their guards against formulas. */
function downloadMoves() {
  const rows = Object.entries(moves).map(([clause, topic]) => [sorting.texts[clause], sorting.topics[topic]]);
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const lines = [sorting.header, ...rows].map((row) => `${row.map(quoted).join(",")}\r\n`);
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
}

if (byId("codebook")) {
  for (const fold of document.querySelectorAll("[data-topic]")) fold.addEventListener("toggle", addPickers);
  byId("download").addEventListener("click", downloadMoves);
  byId("forget").addEventListener("click", () => {
    if (!confirm("Forget every clause that you have sorted?")) return;
    moves = {};
    saveMoves();
  });
  addEventListener("storage", loadMoves); // from another tab
  loadMoves();
}
