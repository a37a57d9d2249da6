// One prediction: its text with the marked words, and its bars.

const EXCERPT_LENGTH = 600;

const sum = (steps) => steps.reduce((total, { amount }) => total + amount, 0);
const side = (amount) => (amount < 0 ? "cm-against" : "cm-for");
const tag = (amount, id) => `${hasLabels ? (amount < 0 ? "▼" : "▲") : ""}#${id}`;
const conceptName = (id) => names[id] ?? `Concept ${id}`;
const labelName = (label) => element("bdi", "", typeof label === "number" ? labels[label] : label);
const joined = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item])).flat();
const labelList = (list) => (list.length ? joined(list.map(labelName)) : ["no label"]);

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

/** An amount that must be shown, though it would round to zero, gets the digits that it needs. */
function signedAmount(amount, scale) {
  const rounded = signed(amount, scale);
  return /[1-9]/.test(rounded) || !amount ? rounded : rounded[0] + Math.abs(amount).toPrecision(1);
}

// Highlighted text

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

function withHits(letters, hits, from, to) {
  const pieces = [];
  for (let start = from, end = from; start < to; start = end) {
    while (end < to && hits[end] === hits[start]) end++;
    const text = letters.slice(start, end).join("");
    pieces.push(hits[start] ? element("span", "found", text) : text);
  }
  return pieces;
}

function highlighted(words, hits, letters, from, to) {
  const node = element("div", "cm-text");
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
function excerptOf(words, hits, letters, from, to) {
  const hit = hits.indexOf(true);
  const centre = hit >= 0 ? hit : (words.find(({ start }) => start >= from && start < to)?.start ?? from);
  const start = Math.max(from, Math.min(centre - EXCERPT_LENGTH / 3, to - EXCERPT_LENGTH));
  const nextSpace = (at) => Math.min(to, at + Math.max(0, letters.slice(at, at + 30).indexOf(" ")));
  return [start === from ? from : nextSpace(start), nextSpace(start + EXCERPT_LENGTH)];
}

/** All the words of the chosen concepts, or else those that matter most. The strongest come first. */
function markedWords({ concepts }, chosen) {
  const isMarked = ({ id, isHeld }) => (chosen ? chosen.includes(id) : hasLabels || isHeld);
  const ranked = concepts.filter(isMarked).flatMap(({ words }) => words).sort((a, b) => b.strength - a.strength);
  return chosen ? ranked : ranked.filter((word) => word.strength > faintestWord * ranked[0].strength);
}

function textsView(texts, letters, account, view, update) {
  const words = markedWords(account, view.concepts);
  const node = element("div");
  let from = 0;
  texts.forEach((text, index) => {
    const to = from + Array.from(text).length;
    const long = to - from > 1.5 * EXCERPT_LENGTH;
    const hits = searchHits(view.terms, letters, from, to);
    const [start, end] = long && !view.whole ? excerptOf(words, hits, letters, from, to) : [from, to];
    const passage = highlighted(words, hits, letters, start, end);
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
  const isChosen = Boolean(view.concepts?.includes(id));
  const row = button(side(amount), () => update({ concepts: isChosen ? null : [id] }));
  row.setAttribute("aria-pressed", isChosen);
  return { row, amount, name: [element("span", "cm-tag", tag(amount, id)), " ", element("bdi", "", conceptName(id)), quoted] };
}

function barsView(letters, { label, baseline, concepts }, view, update) {
  const reach = Math.max(...concepts.map(({ amount }) => Math.abs(amount)), Math.abs(baseline));
  const isVisible = (amount) => /[1-9]/.test(signed(amount, 2 * reach));
  const visible = concepts.filter(({ amount }) => isVisible(amount));
  const leading = view.allConcepts || visible.length <= leadingConcepts + 1 ? visible : visible.slice(0, leadingConcepts);
  const shown = concepts.filter((each) => leading.includes(each) || (each.isHeld && view.concepts?.includes(each.id)));
  const rest = concepts.filter((concept) => !shown.includes(concept));
  const folded = rest.filter((concept) => visible.includes(concept));
  const steps = shown.map((concept) => conceptStep(concept, letters, view, update));
  if (isVisible(baseline)) steps.unshift({ row: element("div"), amount: baseline, name: ["Starting point"] });
  if (folded.length) {
    const name = [element("span", "link", `${folded.length} more ${folded.length > 1 ? "concepts" : "concept"}`)];
    steps.push({ row: button(side(sum(rest)), () => update({ allConcepts: true })), amount: sum(rest), name });
  } else if (isVisible(sum(rest))) {
    steps.push({ row: element("div", side(sum(rest))), amount: sum(rest), name: ["Faint traces of others"] });
  }
  const total = view.rival === null ? ["Total for ", labelName(label)] : [labelName(label), " against ", labelName(view.rival)];
  steps.forEach((step, index) => (step.start = sum(steps.slice(0, index))));
  steps.push({ row: element("div", "cm-total"), start: 0, amount: baseline + sum(concepts), name: total });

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
    row.append(element("span", "cm-amount", signedAmount(amount, extent)));
    node.append(row);
  }
  return node;
}

// The whole card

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

/** It opens on what the filters ask for. */
function predictionView(prediction, { concepts, terms, predicted, truth }) {
  const node = element("article", "prediction card cm-explanation");
  const letters = prediction.texts.flatMap(lettersOf);
  // In a regression, each value has two outcomes: high and low.
  const wanted = regression && predicted !== null ? Math.floor(predicted / 2) : (predicted ?? truth);
  const first = Math.max(0, prediction.accounts.findIndex(([label]) => label === wanted));
  const view = { account: first, rival: null, concepts, terms, whole: false, allConcepts: false };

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
