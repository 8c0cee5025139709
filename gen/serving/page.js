// The page on which a person tries a run. It asks the server what the run needs, and shows one prediction at a time.

const ALTERNATIVES = 5;
const WARNINGS = {
  blank: "The input is blank, so there is nothing to predict.",
  truncated: "The model read only the start of the input, or its output was stopped at a length limit.",
  unsupported: "The model wrote a name or number that is not in the input. It may have been removed. Check the prediction.",
  unreadable: "The model does not know many of the characters in this text, so the prediction may be wrong.",
};
const STAGES = {
  model: "Decided by the model.",
  cheap_scorer: "Decided by the cheap scorer of the cascade. The model was not asked.",
  rule: "Decided by a rule in the run's config. The model was not asked.",
};

let run;
let latestRequest;

const byId = (id) => document.getElementById(id);
const textBoxes = () => [...document.querySelectorAll("textarea")];
const typedRow = () => Object.fromEntries(textBoxes().map((box) => [box.name, box.value]));
const inRunLanguage = () => ({ lang: run.language, dir: "auto" });

// Strings are appended as text nodes, so nothing that a user or a model wrote is ever read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Talking to the server

// Returns the JSON of a response. Any failure becomes an Error with a message for the user.
async function ask(path, body, signal) {
  const headers = { "Content-Type": "application/json", ...authorization() };
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal });
  } catch {
    throw new Error("The server does not answer. Check that gen serve is running, and try again. Your text is kept.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.error ?? `The answer could not be read. Its status was ${response.status}. Try again.`;
  throw Object.assign(new Error(message), { status: response.status });
}

// A header cannot hold a full-width character, so the token is sent in Base64, as the password of Basic.
function authorization() {
  const token = byId("token").value.trim();
  const bytes = new TextEncoder().encode(`:${token}`);
  return token ? { Authorization: `Basic ${btoa(String.fromCharCode(...bytes))}` } : {};
}

// The form

// Asks which run is served, and shows its form. The server may have been restarted with another run.
async function loadRun(signal) {
  const earlier = run;
  run = await ask("run", undefined, signal);
  document.title = run.name;
  byId("name").textContent = run.name;
  byId("about").textContent = `Task ${run.task}, language ${run.language}, version ${run.version}`;
  byId("unlock").hidden = true;
  byId("row").hidden = false;
  byId("error").textContent = "";
  if (earlier?.version === run.version) return;
  const typed = new Map(Object.entries(typedRow()));
  const field = (name) => {
    const box = element("textarea", { name, value: typed.get(name) ?? "", ...inRunLanguage() });
    return element("label", {}, name, box);
  };
  byId("fields").className = run.has_two_sides ? "two-sides" : "";
  byId("fields").replaceChildren(...run.fields.map(field));
}

async function open() {
  try {
    await loadRun();
    textBoxes()[0].focus();
  } catch (error) {
    showError(error);
  }
}

function showError(error) {
  const needsToken = error.status === 401;
  byId("error").textContent = needsToken ? tokenMessage() : error.message;
  if (needsToken) {
    byId("unlock").hidden = false;
    byId("token").focus();
  }
}

function tokenMessage() {
  const token = byId("token").value.trim();
  if (!token || byId("unlock").hidden) return "This server needs a token. Enter the value of its GEN_SERVE_TOKEN.";
  if (/[^ -~]/.test(token)) return "That is not the token. It has a full-width or accented character: check your input mode.";
  return "That is not the token.";
}

async function predict() {
  latestRequest?.abort(); // the server then stops the work on it
  const request = new AbortController();
  latestRequest = request;
  showBusy(true);
  let parts = [];
  try {
    await loadRun(request.signal);
    parts = render(await askForPrediction(typedRow(), request.signal));
  } catch (error) {
    if (request === latestRequest) showError(error);
  }
  if (request !== latestRequest) return;
  byId("result").replaceChildren(...parts);
  showBusy(false);
}

// Asking for alternatives widens the search, so the prediction itself is asked for as a program would ask.
async function askForPrediction(row, signal) {
  const bodies = [{ rows: [row], details: true, explain: run.explains }];
  if (run.ranks) bodies.push({ rows: [row], alternatives: ALTERNATIVES });
  const [plain, ranked] = await Promise.all(bodies.map((body) => ask("predict", body, signal)));
  return { ...ranked, ...plain, alternatives: (ranked ?? plain).alternatives };
}

function showBusy(isBusy) {
  byId("result").ariaBusy = String(isBusy);
  byId("status").textContent = isBusy ? "Predicting…" : "";
  byId(isBusy ? "status" : "answer").scrollIntoView({ block: "nearest" });
}

// The answer

// Returns the elements that show the response for one row.
function render(response) {
  const [prediction] = response.predictions;
  const [warnings] = response.warnings;
  const [{ inputs, decision }] = response.details;
  const isBlank = warnings.includes("blank");
  const view = isBlank ? { empty: "No prediction." } : viewOf(prediction, inputs[run.span_input], decision);
  const shown = view.empty
    ? element("p", { id: "prediction", className: "faint" }, view.empty)
    : element("p", { id: "prediction", ...inRunLanguage() }, ...view.content);
  const notes = warnings.map((name) => element("li", {}, WARNINGS[name]));
  return [
    element("h2", {}, "Prediction"),
    shown,
    ...(view.scores ? [element("p", { id: "scores" }, view.scores)] : []),
    ...(response.confidence && !isBlank ? [confidenceLine(response.confidence[0])] : []),
    ...(response.needs_review ? [reviewLine(response.needs_review[0], response.confidence[0], warnings)] : []),
    ...(notes.length ? [element("ul", { id: "warnings", className: "note" }, ...notes)] : []),
    ...(view.tables ?? []),
    ...alternativesTable(response.alternatives?.[0] ?? []),
    ...(response.explanations ? explanation(response.explanations[0]) : []),
  ];
}

// Returns how a prediction is shown: its `content` or the words for an `empty` one, a line of `scores`, and `tables`.
function viewOf(prediction, text, decision) {
  if (prediction === null) return { empty: "No prediction." };
  if (typeof prediction === "string") return prediction ? { content: [prediction] } : { empty: "An empty text." };
  if (run.record_fields.length) return recordView(prediction, text);
  if (Array.isArray(prediction) && prediction.every(isSpan)) return entitiesView(prediction, text);
  if (typeof prediction.match === "boolean" && decision) return pairView(prediction, decision);
  if (typeof prediction.label === "string") return labelView(prediction);
  if (Array.isArray(prediction.labels)) return labelsView(prediction.labels);
  if (typeof prediction.text === "string" && decision) return answerView(prediction, text, decision);
  return { content: [JSON.stringify(prediction)] };
}

const isSpan = (value) => Number.isInteger(value?.start);

// Two decimals would show 0.996 as 1.00, which no probability of a model is.
function probability(value) {
  if (value == null) return "";
  if (value > 0.995 && value < 1) return ">\u00a00.99";
  return value > 0 && value < 0.005 ? "<\u00a00.01" : value.toFixed(2);
}

function confidenceLine(confidence) {
  const meaning = run.generates ? "the estimated quality" : "that the whole prediction is right";
  return element("p", { id: "confidence" }, `Confidence (${meaning}, from 0 to 1): ${probability(confidence)}`);
}

function reviewLine(needsReview, confidence, warnings) {
  const threshold = run.review_threshold;
  const exact = (value) => Number(value?.toFixed(4)); // a threshold is often close to 1
  let reason = `The confidence, ${exact(confidence)}, is ${needsReview ? "below" : "at or above"} the threshold, ${exact(threshold)}.`;
  if (threshold === null) reason = "This run cannot promise the precision that review.precision asks for. The server's log says why.";
  else if (needsReview && warnings.length && confidence >= threshold) reason = "A row with this warning is always checked.";
  const verdict = element("b", {}, needsReview ? "Needs review." : "Accepted without review.");
  return element("p", { id: "review", className: needsReview ? "note" : "note good" }, verdict, ` ${reason}`);
}

function labelView({ label, score }) {
  return { content: [label], scores: score == null ? "" : `Probability of this label: ${probability(score)}` };
}

function labelsView(labels) {
  if (!labels.length) return { empty: "No label applies." };
  const rows = labels.map(({ label, score }) => [label, probability(score)]);
  return {
    content: labels.flatMap(({ label }) => [element("mark", { className: "predicted" }, label), " "]),
    tables: table("labels", "Labels that apply", ["label", "probability"], rows),
  };
}

// A field's value is a span of the text, a label that has no offsets, or null.
function recordView(record, text) {
  const fields = run.record_fields.map((field) => ({ ...record[field], label: field }));
  const absent = () => element("i", { className: "faint", lang: "en" }, "absent");
  const rows = fields.map(({ label, value, score }) => [coloured(label, label), value ?? absent(), probability(score)]);
  return {
    content: highlight(text, fields.filter(isSpan)),
    tables: table("record", "Fields", ["field", "value", "probability"], rows),
  };
}

function pairView({ match }, decision) {
  return {
    content: [match ? "Match" : "No match"],
    scores:
      `Probability of a match: ${probability(decision.probability)}. ` +
      `A pair matches above the threshold, ${decision.threshold.toFixed(2)}. ${STAGES[decision.decided_by]}`,
  };
}

function answerView(answer, context, decision) {
  const ofNoAnswer =
    `Probability that there is no answer: ${probability(decision.probability)}. ` +
    `No answer is given above the threshold, ${decision.threshold.toFixed(2)}.`;
  if (!answer.text) return { content: ["No answer"], scores: ofNoAnswer };
  const ofAnswer = `Probability of this answer: ${probability(answer.score)}. ${ofNoAnswer}`;
  return {
    content: highlight(context, [{ ...answer, label: "answer" }]),
    scores: decision.decided_by === "model" ? ofAnswer : STAGES[decision.decided_by],
  };
}

function entitiesView(entities, text) {
  if (!entities.length) return { empty: "No entities." };
  const rows = entities.map((entity) => [entity.text, coloured(entity.label, entity.label), probability(entity.score)]);
  return { content: highlight(text, entities), tables: table("entities", "Entities", ["text", "label", "probability"], rows) };
}

function alternativesTable(alternatives) {
  const format = run.generates ? (score) => score.toFixed(2) : probability;
  const rows = alternatives.map(({ text, score }) => [text || element("i", { lang: "en" }, "none"), format(score)]);
  return table("alternatives", "Alternatives", ["text", run.generates ? "log-probability per token" : "probability"], rows);
}

function explanation({ neighbours, model_input }) {
  const rows = neighbours.map(({ target, score }) => [target, score.toFixed(2)]);
  const input = element("p", { id: "input", ...inRunLanguage() }, model_input);
  return [
    ...table("neighbours", "Neighbours", ["target", "retrieval score"], rows),
    ...(model_input ? [element("details", {}, element("summary", {}, "What the model saw"), input)] : []),
  ];
}

// Returns a heading and a table, or nothing if there are no rows. The last column holds numbers, and the others text.
function table(id, title, columns, rows) {
  const kind = (cell, index) => {
    if (index === columns.length - 1) return {};
    return { className: typeof cell === "string" ? "text" : "text name" };
  };
  const header = element("tr", {}, ...columns.map((name, index) => element("th", kind(name, index), name)));
  const line = (cells) => element("tr", inRunLanguage(), ...cells.map((cell, index) => element("td", kind(cell, index), cell)));
  return rows.length ? [element("h2", {}, title), element("table", { id }, header, ...rows.map(line))] : [];
}

// Returns a highlight in the colour of a label.
function coloured(label, ...children) {
  const mark = element("mark", {}, ...children);
  if (Object.hasOwn(run.hues, label)) mark.style.setProperty("--hue", run.hues[label]);
  return mark;
}

// Offsets count code points, as Python does. Spans may overlap, so the text is split at every edge.
function highlight(text, spans) {
  const characters = Array.from(text);
  const edges = [...new Set([0, characters.length, ...spans.flatMap((span) => [span.start, span.end])])].sort((a, b) => a - b);
  return edges.slice(1).map((end, index) => {
    const start = edges[index];
    const piece = characters.slice(start, end).join("");
    const covering = spans.filter((span) => span.start <= start && end <= span.end);
    if (!covering.length) return piece;
    const labels = covering.filter((span) => span.end === end).map((span) => element("b", {}, span.label));
    return coloured(covering.at(-1).label, piece, ...labels);
  });
}

for (const [id, act] of Object.entries({ unlock: open, row: predict })) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}
byId("row").addEventListener("keydown", (event) => {
  // Enter also ends a conversion of Japanese input. Safari says so only by the key code.
  const isConverting = event.isComposing || event.keyCode === 229;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !isConverting) byId("row").requestSubmit();
});
open();
