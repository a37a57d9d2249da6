// The searchable list of predictions. Data reaches the page only as text nodes, never as HTML.
"use strict";

const PAGE_SIZE = 10;
const EXCERPT_LENGTH = 600;
const FILTERS = ["search", "concept", "predicted", "truth", "mistakes"];

const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("settings").textContent);
const { task, labels, names, topics, weights, biases, faintestWord, leadingConcepts } = settings;
const hasLabels = task !== "topics";
const regression = task === "regression";
const predictions = JSON.parse(byId("rows").textContent).map(unpack);
const tolerance = regression ? worstTenthStartsAbove() : 0;
let matches = predictions;
let page = 0;

// Reading the data

function unpack([texts, predicted, truth, runnersUp, concepts, accounts]) {
  const prediction = { texts, predicted, truth, runnersUp, concepts, accounts };
  return Object.assign(prediction, { error: errorOf(prediction) });
}

function errorOf({ predicted, truth, accounts }) {
  if (!truth) return 0;
  if (regression) return Math.max(...accounts.map(([label, score]) => Math.abs(score - (truth[label] ?? score))));
  return Number(predicted.some((label) => !truth.includes(label)) || truth.some((label) => !predicted.includes(label)));
}

function worstTenthStartsAbove() {
  const errors = predictions.filter(({ truth }) => truth).map(({ error }) => error);
  return errors.sort((a, b) => b - a)[Math.ceil(errors.length / 10)] ?? 0;
}

const hasLostTruth = ({ error, truth }) => Boolean(weights && biases.length && error && typeof truth[0] === "number");

/** For a mistake, an account of the true label's lead over the predicted one, which is below zero. */
function againstTruth({ predicted: [chosen], truth: [right], concepts }) {
  const lead = (values) => values[right] - values[chosen];
  return [right, null, lead(biases), ...concepts.map(([id, activation]) => activation * lead(weights[id]))];
}

/** One label's account, with its concepts in order of size and each word's share of their contributions. */
function accountOf(prediction, index) {
  const [label, score, baseline, ...contributions] = prediction.accounts[index] ?? againstTruth(prediction);
  const concepts = prediction.concepts.map(([id, activation, isHeld, ...spans], position) => {
    const amount = contributions[position];
    const words = [];
    for (let at = 0; at < spans.length; at += 3) {
      const [start, length, weight] = spans.slice(at, at + 3);
      words.push({ id, amount, start, end: start + length, strength: Math.abs((amount * weight) / activation) });
    }
    return { id, amount, isHeld, words: words.sort((a, b) => b.strength - a.strength) };
  });
  return { label, score, baseline, concepts: concepts.sort((a, b) => Math.abs(b.amount) - Math.abs(a.amount)) };
}

// Small pieces

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", onClick);
  return node;
}

const fold = (text) => text.toLowerCase().normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replaceAll("’", "'");
const searchTerms = () => fold(byId("search").value).split(/\s+/).filter(Boolean);
const chosen = (id) => (byId(id).value === "" ? null : Number(byId(id).value));
const chosenConcepts = () => topics[byId("concept").value.match(/^t(\d+)/)?.[1]] ?? (byId("concept").value ? [chosen("concept")] : null);
const sum = (steps) => steps.reduce((total, { amount }) => total + amount, 0);
const side = (amount) => (amount < 0 ? "cm-against" : "cm-for");
const tag = (amount, id) => `${hasLabels ? (amount < 0 ? "▼" : "▲") : ""}#${id}`;
const conceptName = (id) => names[id] ?? `Concept ${id}`;
const labelName = (label) => element("bdi", "", typeof label === "number" ? labels[label] : label);
const joined = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item])).flat();
const labelList = (list) => (list.length ? joined(list.map(labelName)) : ["no label"]);
const count = (number) => number.toLocaleString("en");

function scoreText(score) {
  if (score === null) return "n/a";
  if (!regression) return score > 0.99 ? ">99%" : score < 0.01 ? "<1%" : `${Math.round(100 * score)}%`;
  return score.toLocaleString("en", Math.abs(score) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
}

function signed(amount, scale) {
  const decimals = [0, 2, 3, 4, 5, 6].find((decimals) => scale >= 30 / 10 ** decimals) ?? 2;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return (amount < 0 ? "−" : "+") + Math.abs(amount).toLocaleString("en", digits);
}

// Highlighted text. Offsets count code points, so a text is handled as an array of them.

/** A word goes to the concept that it moves most, and a concept's neighbouring words are joined. */
function runsOf(words, letters, from, to) {
  const strongest = new Map(words.map((word) => [word.start, word]).reverse());
  const inside = [...strongest.values()].filter(({ start, end }) => start < to && end > from);
  const runs = [];
  for (const word of inside.sort((a, b) => a.start - b.start)) {
    const last = runs.at(-1);
    const end = Math.min(word.end, to);
    if (last?.id === word.id && letters.slice(last.end, word.start).every((letter) => letter === " ")) last.end = end;
    else runs.push({ ...word, start: Math.max(word.start, from), end });
  }
  return runs;
}

/** Where the searched words lie: true for each of the letters from `from` to `to` that is in one. */
function searchHits(letters, from, to) {
  const terms = searchTerms();
  const folded = terms.length ? letters.slice(from, to).map(fold) : [];
  const owners = folded.flatMap((letter, at) => Array(letter.length).fill(from + at));
  const [text, hits] = [folded.join(""), []];
  for (const term of terms) {
    for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + term.length)) {
      for (const owner of owners.slice(at, at + term.length)) hits[owner] = true;
    }
  }
  return hits;
}

function withHits(letters, hits, from, to) {
  const pieces = [];
  for (let start = from, end = from; start < to; start = end) {
    while (end < to && hits[end] === hits[start]) end++;
    const text = letters.slice(start, end).join("");
    pieces.push(hits[start] ? element("span", "found", text) : text);
  }
  return pieces;
}

function highlighted(words, letters, from, to) {
  const node = element("div", "cm-text");
  const hits = searchHits(letters, from, to);
  node.dir = "auto";
  let position = from;
  for (const { id, amount, start, end } of runsOf(words, letters, from, to)) {
    const mark = element("mark", side(amount), ...withHits(letters, hits, start, end));
    mark.dataset.tag = tag(amount, id);
    mark.title = conceptName(id);
    node.append(...withHits(letters, hits, position, start), mark);
    position = end;
  }
  node.append(...withHits(letters, hits, position, to));
  return node;
}

/** The part of a long text around the searched word, or else around its strongest word. */
function excerptOf(words, letters, from, to) {
  const hit = searchHits(letters, from, to).indexOf(true);
  const centre = hit >= 0 ? hit : (words.find(({ start }) => start >= from && start < to)?.start ?? from);
  const start = Math.max(from, Math.min(centre - EXCERPT_LENGTH / 3, to - EXCERPT_LENGTH));
  const nextSpace = (at) => Math.min(to, at + Math.max(0, letters.slice(at, at + 30).indexOf(" ")));
  return [start === from ? from : nextSpace(start), nextSpace(start + EXCERPT_LENGTH)];
}

function textsView(texts, letters, account, view, update) {
  const concepts = account.concepts.filter(({ id }) => view.concept === null || id === view.concept);
  const ranked = concepts.flatMap(({ words }) => words).sort((a, b) => b.strength - a.strength);
  const words = view.concept === null ? ranked.filter((word) => word.strength > faintestWord * ranked[0].strength) : ranked;
  const node = element("div");
  let from = 0;
  texts.forEach((text, index) => {
    const to = from + Array.from(text).length;
    const long = to - from > 1.5 * EXCERPT_LENGTH;
    const [start, end] = long && !view.whole ? excerptOf(words, letters, from, to) : [from, to];
    const passage = highlighted(words, letters, start, end);
    if (start > from) passage.prepend("…");
    if (end < to) passage.append(" …");
    if (texts.length > 1) node.append(element("p", "quiet", index ? "Second text" : "First text"));
    node.append(text ? passage : element("p", "quiet", "(empty text)"));
    if (long) node.append(button("link", () => update({ whole: !view.whole }), view.whole ? "Show less" : "Show the whole text"));
    from = to;
  });
  return node;
}

// Contribution bars

function conceptStep({ id, amount, words }, letters, view, update) {
  const strongest = new Set(words.slice(0, 3).map(({ start, end }) => letters.slice(start, end).join("")));
  const quoted = element("small", "", element("bdi", "", [...strongest].join(", ")));
  const row = button(side(amount), () => update({ concept: view.concept === id ? null : id }));
  row.setAttribute("aria-pressed", view.concept === id);
  return { row, amount, name: [element("span", "cm-tag", tag(amount, id)), " ", element("bdi", "", conceptName(id)), quoted] };
}

function barsView(letters, { label, baseline, concepts }, view, update) {
  const reach = Math.max(...concepts.map(({ amount }) => Math.abs(amount)), Math.abs(baseline));
  const visible = concepts.filter(({ amount }) => /[1-9]/.test(signed(amount, 2 * reach)));
  const leading = visible.length <= leadingConcepts + 1 ? visible : visible.slice(0, leadingConcepts);
  const shown = concepts.filter((each) => view.allConcepts || leading.includes(each) || each.id === view.concept);
  const rest = concepts.filter((concept) => !shown.includes(concept));
  const steps = [
    { row: element("div"), amount: baseline, name: ["Starting point"] },
    ...shown.map((concept) => conceptStep(concept, letters, view, update)),
  ];
  if (rest.length) {
    const name = [element("span", "link", `${rest.length} more ${rest.length > 1 ? "concepts" : "concept"}`)];
    steps.push({ row: button(side(sum(rest)), () => update({ allConcepts: true })), amount: sum(rest), name });
  }
  const total = view.rival === null ? ["Total for ", labelName(label)] : [labelName(label), " against ", labelName(view.rival)];
  steps.forEach((step, index) => (step.start = sum(steps.slice(0, index))));
  steps.push({ row: element("div", "cm-total"), start: 0, amount: sum(steps), name: total });

  const edges = [0, ...steps.map(({ start, amount }) => start + amount)];
  const low = Math.min(...edges);
  const extent = Math.max(...edges) - low || 1;
  const percent = (length) => `${(100 * length) / extent}%`;
  const node = element("div", "cm-bars");
  node.style.setProperty("--zero", percent(-low));
  for (const { row, start, amount, name } of steps) {
    const bar = element("span", "cm-bar");
    bar.style.left = percent(Math.min(start, start + amount) - low);
    bar.style.width = percent(Math.abs(amount));
    row.classList.add("cm-step");
    row.append(element("span", "cm-name", ...name), element("span", "cm-track", bar));
    row.append(element("span", "cm-amount", signed(amount, extent)));
    node.append(row);
  }
  return node;
}

// One prediction

function verdictView({ predicted, truth, runnersUp, error }, { label, score }) {
  const answer = element("b", "", ...(regression ? [labelName(label), ` ${scoreText(score)}`] : labelList(predicted)));
  const node = element("div", "verdict", element("span", "", element("span", "quiet", "Predicted "), answer));
  if (runnersUp.length) {
    const others = joined(runnersUp.map(([other, chance]) => [labelName(other), ` ${scoreText(chance)}`]));
    node.append(element("span", "quiet", `${scoreText(score)} likely; then `, ...others));
  }
  if (!truth) return node;
  let outcome = error ? ["✗ Mistake: should be ", ...labelList(truth)] : ["✓ Correct"];
  if (regression) outcome = [`${error > tolerance ? "✗ Far off. " : ""}True value ${scoreText(truth[label] ?? null)}`];
  node.append(element("span", error > tolerance ? "outcome wrong" : "outcome", ...outcome));
  return node;
}

function accountPicker({ accounts }, view, update) {
  const choices = accounts.map(([label, score], account) => {
    const choice = button("chip", () => update({ account }), labelName(label), ` ${scoreText(score)}`);
    choice.setAttribute("aria-pressed", account === view.account);
    return choice;
  });
  const heading = accounts.length < labels.length ? `Explain (${accounts.length} of ${labels.length} labels)` : "Explain";
  return element("div", "accounts chips", element("span", "quiet", heading), ...choices);
}

function mistakePicker({ predicted, truth }, view, update) {
  const choices = [
    [0, null, "Why ", labelName(predicted[0])],
    [1, predicted[0], "Why not ", labelName(truth[0])],
  ].map(([account, rival, ...text]) => {
    const choice = button("chip", () => update({ account, rival }), ...text);
    choice.setAttribute("aria-pressed", account === view.account);
    return choice;
  });
  return element("div", "accounts chips", ...choices);
}

function topicsView({ concepts }) {
  const held = concepts.filter(({ isHeld }) => isHeld);
  const chips = held.map(({ id }) => element("span", "chip cm-for", `#${id} `, element("bdi", "", conceptName(id))));
  return element("div", "chips", ...chips);
}

function predictionView(prediction) {
  const node = element("article", "prediction card cm-explanation");
  const letters = prediction.texts.flatMap((text) => Array.from(text));
  const wanted = chosen("predicted") ?? chosen("truth");
  const first = Math.max(0, prediction.accounts.findIndex(([label]) => label === wanted));
  const concept = /^\d/.test(byId("concept").value) ? chosen("concept") : null;
  const view = { account: first, rival: null, concept, whole: false, allConcepts: false };

  function update(change) {
    Object.assign(view, change);
    const account = accountOf(prediction, view.account);
    // Redrawing replaces the buttons, which would otherwise lose a keyboard user's place.
    const focused = [...node.querySelectorAll("button")].indexOf(document.activeElement);
    const texts = textsView(prediction.texts, letters, account, view, update);
    if (!hasLabels) node.replaceChildren(texts, topicsView(account));
    else {
      node.replaceChildren(
        verdictView(prediction, view.rival === null ? account : accountOf(prediction, 0)),
        ...(prediction.accounts.length > 1 ? [accountPicker(prediction, view, update)] : []),
        ...(hasLostTruth(prediction) ? [mistakePicker(prediction, view, update)] : []),
        texts,
        barsView(letters, account, view, update),
      );
    }
    node.querySelectorAll("button")[focused]?.focus();
  }
  update({});
  return node;
}

// The list

function applyFilters() {
  const [concepts, predicted, truth] = [chosenConcepts(), chosen("predicted"), chosen("truth")];
  const terms = searchTerms();
  const mistakes = byId("mistakes").checked;
  const held = (prediction) => prediction.concepts.filter(([id, , isHeld]) => isHeld && concepts.includes(id));
  const activation = (prediction) => held(prediction).reduce((total, [, amount]) => total + amount, 0);
  const searchable = (prediction) => (prediction.folded ??= fold(prediction.texts.join("\n")));
  matches = predictions.filter(
    (prediction) =>
      (concepts === null || held(prediction).length) &&
      (predicted === null || prediction.predicted.includes(predicted)) &&
      (truth === null || prediction.truth?.includes(truth)) &&
      (!mistakes || prediction.error > tolerance) &&
      terms.every((term) => searchable(prediction).includes(term)),
  );
  let order = "";
  if (concepts !== null) {
    matches.sort((a, b) => activation(b) - activation(a));
    order = ", those with most of it first";
  } else if (regression && mistakes) {
    matches.sort((a, b) => b.error - a.error);
    order = ", largest error first";
  }
  const noun = hasLabels ? "predictions" : "texts";
  const summary = `${count(matches.length)} of ${count(predictions.length)} ${noun}${order}`;
  byId("count").textContent = matches.length ? summary : `No ${noun} match.`;
  const active = FILTERS.filter(valueOf).map(byId);
  byId("clear").hidden = !active.length;
  byId("stated").textContent = active.length ? `Filtered by ${active.map(describeFilter).join("; ")}.` : "";
}

function describeFilter(control) {
  const heading = control.parentElement.firstChild.textContent.trim() || control.parentElement.textContent.trim();
  if (control.type === "checkbox") return heading.toLowerCase();
  return `${heading.toLowerCase()}: ${control.selectedOptions?.[0].text ?? control.value}`;
}

function showPage(number) {
  page = number;
  const pages = Math.ceil(matches.length / PAGE_SIZE);
  byId("list").replaceChildren(...matches.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(predictionView));
  byId("pager").hidden = pages < 2;
  byId("page").textContent = `Page ${count(page + 1)} of ${count(pages)}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page + 1 >= pages;
}

// The address holds the filters and the page, so that Back, reloading and a shared link all work.

const valueOf = (id) => (id === "mistakes" ? (byId(id).checked ? "1" : "") : byId(id).value);

function writeAddress(replaces) {
  const given = FILTERS.map((id) => [id, valueOf(id)]).filter(([, value]) => value);
  const address = `#${new URLSearchParams([...given, ...(page || !given.length ? [["page", page + 1]] : [])])}`;
  if (address !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", address);
}

/** Returns whether the address is about the list. One such as #topics only scrolls, and leaves the filters be. */
function readAddress() {
  const isAboutList = location.hash.includes("=");
  if (location.hash && !isAboutList) return false;
  const given = new URLSearchParams(location.hash.slice(1));
  for (const id of FILTERS) {
    const control = byId(id);
    if (control.type === "checkbox") control.checked = given.has(id);
    else control.value = given.get(id) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  applyFilters();
  showPage(Math.max(0, Math.min(Math.ceil(matches.length / PAGE_SIZE), parseInt(given.get("page")) || 1) - 1));
  return isAboutList;
}

function followAddress() {
  if (!readAddress()) return;
  byId("filters").scrollIntoView();
  byId("count").focus({ preventScroll: true });
}

function filterAnew(replaces) {
  applyFilters();
  showPage(0);
  writeAddress(replaces);
}

function turnPage(step) {
  showPage(page + step);
  writeAddress(false);
  byId("filters").scrollIntoView();
  // A disabled button would drop the focus, so at either end it goes to the other.
  const buttons = (step > 0 ? ["next", "previous"] : ["previous", "next"]).map(byId);
  buttons.find(({ disabled }) => !disabled)?.focus({ preventScroll: true });
}

function start() {
  const labelled = predictions.some(({ truth }) => truth);
  byId("predicted").parentElement.hidden = regression || !hasLabels;
  byId("truth").parentElement.hidden = regression || !labelled;
  byId("mistakes").parentElement.hidden = !labelled;
  // A search is one step back, however many letters it has.
  byId("filters").addEventListener("input", ({ target }) => filterAnew(target.id === "search" && location.hash.includes("search=")));
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", () => {
    byId("filters").reset();
    filterAnew(false);
    byId("search").focus();
  });
  byId("previous").addEventListener("click", () => turnPage(-1));
  byId("next").addEventListener("click", () => turnPage(1));
  addEventListener("hashchange", followAddress);
  addEventListener("beforeprint", () => document.querySelector(".for-print")?.setAttribute("open", ""));
  // A link to the present address changes nothing, but should still lead to the list.
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && followAddress());
  applyFilters();
  showPage(0);
  followAddress();
}

start();
