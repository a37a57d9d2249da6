// The list of predictions, as the filters and the page number in an address select it.

const PAGE_SIZE = 10;
const FILTERS = ["search", "concept", "predicted", "truth", "mistakes", "unseen"];
const LIST_KEYS = [...FILTERS, "page"];

const valueOf = (control) => (control.type === "checkbox" ? (control.checked ? "1" : "") : control.value);

/** Sets the controls, which drop any value that the report does not have, and returns what they then ask for. */
function setFilters(address) {
  for (const control of FILTERS.map(byId)) {
    const value = address.get(control.id) ?? "";
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (control.value !== value) control.value = value; // setting it again would move the caret
    if (control.selectedIndex < 0) control.value = "";
  }
  const number = (id) => (byId(id).value ? Number(byId(id).value) : null);
  const concept = byId("concept").value;
  return {
    terms: searchTerms(byId("search").value),
    concepts: concept.startsWith("t") ? topics[concept.slice(1)] : concept ? [number("concept")] : null,
    predicted: number("predicted"),
    truth: number("truth"),
    mistakes: byId("mistakes").checked,
    unseen: byId("unseen").checked,
  };
}

/** The matches, and a remark on their order. */
function findMatches({ terms, concepts, predicted, truth, mistakes, unseen }) {
  const held = (prediction) => prediction.concepts.filter(([id, , isHeld]) => isHeld && concepts.includes(id));
  const activation = (prediction) => held(prediction).reduce((total, [, amount]) => total + amount, 0);
  const matches = predictions.filter(
    (prediction) =>
      (concepts === null || held(prediction).length) &&
      (predicted === null || prediction.predicted.includes(predicted)) &&
      (truth === null || prediction.truth?.includes(truth)) &&
      (!mistakes || prediction.error > tolerance) &&
      (!unseen || prediction.isScored) &&
      terms.every((term) => hasTerm(prediction, term)),
  );
  if (concepts) return [matches.sort((a, b) => activation(b) - activation(a)), ", those with most of it first"];
  if (regression && mistakes) return [matches.sort((a, b) => b.error - a.error), ", largest error first"];
  return [matches, ""];
}

function describeFilter(control) {
  const heading = control.parentElement.firstChild.textContent.trim() || control.parentElement.textContent.trim();
  if (control.type === "checkbox") return heading.toLowerCase();
  return `${heading.toLowerCase()}: ${control.selectedOptions?.[0].text ?? control.value}`;
}

/** Returns the number of the page that it shows, from 1. */
function showList(address) {
  const filters = setFilters(address);
  const [matches, order] = findMatches(filters);
  const pages = Math.ceil(matches.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pages, parseInt(address.get("page")) || 1));
  const start = (page - 1) * PAGE_SIZE;
  const shown = matches.slice(start, start + PAGE_SIZE);
  byId("list").replaceChildren(...shown.map((prediction) => predictionView(prediction, filters)));

  const noun = hasLabels ? "predictions" : "texts";
  const whole = `${count(predictions.length)} ${byId("sample") ? "sampled " : ""}${noun}`;
  const part = pages > 1 ? ` Shown here: ${count(start + 1)} to ${count(start + shown.length)}.` : "";
  byId("count").textContent = matches.length ? `${count(matches.length)} of ${whole}${order}.${part}` : `No ${noun} match.`;
  const active = FILTERS.map(byId).filter(valueOf);
  byId("clear").hidden = !active.length;
  byId("stated").textContent = active.length ? `Filtered by ${active.map(describeFilter).join("; ")}.` : "";

  byId("pager").hidden = pages < 2;
  byId("page").textContent = `Page ${count(page)} of ${count(pages)}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page >= pages;
  return page;
}

const isLabelled = predictions.some(({ truth }) => truth);
byId("predicted").parentElement.hidden = !hasLabels;
byId("truth").parentElement.hidden = regression || !isLabelled;
byId("mistakes").parentElement.hidden = !isLabelled;
