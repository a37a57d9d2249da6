// The report's data, and the small pieces that its scripts share. Data reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("settings").textContent);
const { task, labels, names, topics, entities, weights, biases, faintestWord, leadingConcepts } = settings;
const hasLabels = task !== "topics";
const regression = task === "regression";
const predictions = JSON.parse(byId("rows").textContent).map(unpack);
const tolerance = regression ? worstTenthStartsAbove() : 0;

function unpack([texts, predicted, isScored, truth, runnersUp, concepts, accounts]) {
  const prediction = { texts, predicted, isScored, truth, runnersUp, concepts, accounts };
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

/** Offsets count code points. An entity's first place gets its character and the others stay empty, so they hold. */
function lettersOf(text) {
  const asRead = (part) => (Object.hasOwn(entities, part) ? [entities[part], ...Array(part.length - 1).fill("")] : [...part]);
  return text.split(/(&#?\w+;)/).flatMap(asRead);
}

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

const count = (number) => number.toLocaleString("en");
