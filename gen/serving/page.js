const ALTERNATIVES = 5;
const WARNINGS = {
  blank: "The input is blank, so there is nothing to predict.",
  truncated: "The model read only the start of the input, or its output was stopped at a length limit.",
  unsupported: "The prediction has a name or number that is not in the input. Check it.",
  unreadable: "The model does not know many of the characters in this text, so the prediction may be wrong.",
};
const byId = (id) => document.getElementById(id);
let run;
let latestRequest;

// Strings are appended as text nodes, so nothing that a user or a model wrote is ever read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const token = byId("token").value.trim();
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

async function open() {
  try {
    run = await ask("run");
  } catch (error) {
    const isLocked = error.status === 401;
    byId("unlock").hidden = !isLocked;
    byId("error").textContent = !isLocked ? error.message : byId("token").value && "That is not the token.";
    byId("token").focus();
    return;
  }
  const field = (name) => element("label", {}, name, element("textarea", { name, rows: 3, lang: run.language, dir: "auto" }));
  byId("fields").replaceChildren(...run.fields.map(field));
  byId("about").textContent = `${run.task} · ${run.language} · ${run.version}`;
  byId("unlock").hidden = true;
  byId("row").hidden = false;
  byId("error").textContent = "";
  document.querySelector("textarea").focus();
}

async function predict() {
  const row = Object.fromEntries([...document.querySelectorAll("textarea")].map((box) => [box.name, box.value]));
  const request = { rows: [row], explain: run.explains, decoding: run.ranks ? { n_best: ALTERNATIVES } : {} };
  latestRequest = request;
  byId("result").ariaBusy = "true";
  let parts = [];
  let message = "";
  try {
    // Asking for alternatives widens the search, so the prediction itself is asked for as a program would.
    const responses = await Promise.all([ask("predict", request), ...(run.ranks ? [ask("predict", { rows: [row] })] : [])]);
    parts = render(row, Object.assign({}, ...responses));
  } catch (error) {
    message = error.message;
  }
  if (request !== latestRequest) return;
  byId("result").replaceChildren(...parts);
  byId("result").ariaBusy = "false";
  byId("error").textContent = message;
}

// Returns the elements that show the response for one row.
function render(row, { predictions: [prediction], warnings: [warnings], confidence, alternatives, explanations }) {
  const text = { lang: run.language, dir: "auto" };
  const heading = element("h2", {}, "Prediction");
  const notes = warnings.length ? [element("ul", { id: "warnings" }, ...warnings.map((name) => element("li", {}, WARNINGS[name])))] : [];
  if (warnings.includes("blank")) return [heading, element("p", { id: "prediction", className: "faint" }, "No prediction."), ...notes];

  const entities = Array.isArray(prediction) ? prediction : [];
  const spans = prediction?.start == null ? entities : [{ ...prediction, label: "answer" }];
  const content = run.spans_in && spans.length ? highlight(row[run.spans_in], spans) : [inWords(prediction)];
  const table = (id, title, rows) => {
    const line = ([words, score]) => element("tr", {}, element("td", text, words), element("td", {}, score?.toFixed(2) ?? ""));
    const header = element("tr", {}, element("th", {}, "text"), element("th", {}, "score"));
    return rows.length ? [element("h2", {}, title), element("table", { id }, header, ...rows.map(line))] : [];
  };
  const explain = ({ neighbours, model_input }) => [
    ...table("neighbours", "Neighbours", neighbours.map((neighbour) => [neighbour.target, neighbour.score])),
    element("details", {}, element("summary", {}, "What the model saw"), element("p", { id: "input", ...text }, model_input)),
  ];
  return [
    heading,
    element("p", { id: "prediction", ...text }, ...content),
    ...(confidence ? [element("p", { id: "confidence", className: "faint" }, `Confidence ${confidence[0].toFixed(2)}`)] : []),
    ...notes,
    ...table("entities", "Entities", entities.map((entity) => [`${entity.text} (${entity.label})`, entity.score])),
    ...table("alternatives", "Alternatives", (alternatives?.[0] ?? []).map((other) => [other.text, other.score])),
    ...(explanations ? explain(explanations[0]) : []),
  ];
}

function inWords(prediction) {
  if (prediction === null) return "No prediction.";
  if (typeof prediction === "string") return prediction;
  if (Array.isArray(prediction)) return prediction.length ? "" : "No entities.";
  const match = { true: "Match", false: "No match" }[prediction.match];
  const words = prediction.label ?? match ?? ("text" in prediction ? prediction.text || "No answer" : JSON.stringify(prediction));
  return prediction.score == null ? words : `${words} (${prediction.score.toFixed(2)})`;
}

// Offsets count code points, as Python does. Spans may overlap, so the text is split at every edge.
function highlight(text, spans) {
  const characters = Array.from(text);
  const edges = [...new Set([0, characters.length, ...spans.flatMap((span) => [span.start, span.end])])].sort((a, b) => a - b);
  return edges.slice(1).map((end, index) => {
    const piece = characters.slice(edges[index], end).join("");
    const inside = spans.filter((span) => span.start <= edges[index] && end <= span.end);
    if (!inside.length) return piece;
    const mark = element("mark", {}, piece, ...inside.filter((span) => span.end === end).map((span) => element("b", {}, span.label)));
    mark.style.setProperty("--hue", Array.from(inside.at(-1).label).reduce((hue, character) => (hue * 31 + character.codePointAt(0)) % 360, 0));
    return mark;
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
